"""The frames of any recording, with their times, for tools that only want pictures."""

from uw_restore_tools.footage.base import Footage, Frame, Glimpse
from uw_restore_tools.footage.opening import iter_frames, open_footage, recordings_in

__all__ = ["Footage", "Frame", "Glimpse", "iter_frames", "open_footage", "recordings_in"]
