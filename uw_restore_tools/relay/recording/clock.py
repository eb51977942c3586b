"""A recording's times: the camera's own spacing, running on through its restarts and the jumps of its clock."""

from collections import deque

from uw_restore_core.media.packets import H264, H265
from uw_restore_tools.relay.packet import Packet
from uw_restore_tools.relay.recording.picture_order import H264Order, H265Order

STEP_SECONDS = 0.001
"""The least time between two pictures. Matroska counts milliseconds."""

_JUMP_SECONDS = 2.0
_MOST_REORDERED = 16  # pictures, in either codec


class Clock:
    """A time that steps back belongs to a B-frame only if the picture's own header says that it is shown earlier.

    Args:
        lead: Seconds by which a picture may be shown before one that was sent earlier.

    Attributes:
        latest: The greatest time given so far.
    """

    def __init__(self, first: Packet, lead: float) -> None:
        self.latest, self._lead = 0.0, lead
        reader = {H264: H264Order, H265: H265Order}.get(first.codec)
        self._order_of = reader() if reader and lead and first.track is None else lambda _: None
        self._recent: deque[tuple[int, float]] = deque(maxlen=2 * _MOST_REORDERED)
        self._last: tuple[Packet, float, float] | None = None

    def __call__(self, packet: Packet, arrived_at: float) -> float:
        order, seconds = self._order_of(packet.data), 0.0
        if self._last is not None:
            last, last_seconds, last_arrived_at = self._last
            waited, claimed = arrived_at - last_arrived_at, None
            if packet.seconds is not None and last.seconds is not None and packet.session == last.session:
                step = packet.seconds - last.seconds
                claimed = last_seconds + step if step and step < waited + _JUMP_SECONDS else None
            # After a loss, the count may have wrapped round unseen.
            if packet.session != last.session or (packet.after_loss and (claimed or 0.0) > self.latest):
                self._recent.clear()
            seconds = self._place(order, claimed, waited)
        if order is not None:
            self._recent.append((order, seconds))
        self._last, self.latest = (packet, seconds, arrived_at), max(self.latest, seconds)
        return seconds

    def _place(self, order: int | None, claimed: float | None, waited: float) -> float:
        if order is None:
            fits = claimed is not None and claimed > self.latest - self._lead
            return claimed if claimed is not None and fits else self.latest + max(waited, STEP_SECONDS)

        before = max((each for each in self._recent if each[0] <= order), default=None)
        after = min((each for each in self._recent if each[0] > order), default=None)
        if after and not (before and before[0] == order):
            earliest = before[1] if before else self.latest - self._lead
            if claimed is not None and earliest + STEP_SECONDS <= claimed <= after[1] - STEP_SECONDS:
                return claimed
            if before:
                return before[1] + (after[1] - before[1]) * (order - before[0]) / (after[0] - before[0])
        if after:  # The count has begun again.
            self._recent.clear()

        # The pictures that are shown before this one, and are still to come, need room.
        room = STEP_SECONDS * min(max(order - before[0], 1) if before else 1, _MOST_REORDERED)
        return claimed if claimed is not None and claimed >= self.latest + room else self.latest + max(waited, room)
