"""The frames of any recording, with their times, for tools that only want pictures."""

from uw_restore_tools.footage.base import Footage, Glimpse, Instant, Shot
from uw_restore_tools.footage.opening import iter_frames, open_footage, recordings_in

__all__ = ["Footage", "Glimpse", "Instant", "Shot", "iter_frames", "open_footage", "recordings_in"]
