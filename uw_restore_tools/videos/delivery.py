"""Which part of a video is wanted, and how it is to be encoded."""

import math
import re
from dataclasses import dataclass

from uw_restore_core.errors import RestoreError

USUAL_CRF = {"h264": 18.0, "h265": 22.0}
_CRF_LIMITS = 1, 51  # At 0, H.264 takes a profile that few players open.
_TIME = re.compile(r"(?:(?:([0-9]+):)?([0-9]+):)?([0-9]+\.?[0-9]*|\.[0-9]+)s?")


@dataclass(frozen=True)
class Span:
    """In seconds from a video's beginning, as a player counts them."""

    start: float = 0.0
    end: float = math.inf

    @classmethod
    def parse(cls, start: str | None, end: str | None) -> "Span":
        span = cls(
            cls.start if start is None else _seconds("--start", start),
            cls.end if end is None else _seconds("--end", end),
        )
        if span.end <= span.start:
            raise RestoreError(f"--end {end} is not after the start. Both count from the video's beginning.")
        return span

    def settings(self) -> dict[str, object]:
        """Only what differs from the default, so that a record from before these options still matches."""
        return {key: value for key, value in (("start", self.start), ("end", self.end)) if 0 < value < math.inf}


@dataclass(frozen=True)
class Encoding:
    codec: str = "h264"
    crf: float | None = None

    def __post_init__(self) -> None:
        if self.codec not in USUAL_CRF:
            raise RestoreError(f"--codec is {self.codec!r}. Use {' or '.join(USUAL_CRF)}.")
        if self.crf is not None and not _CRF_LIMITS[0] <= self.crf <= _CRF_LIMITS[1]:
            raise RestoreError(f"--crf is {self.crf:g}. Give a number from 1 (the largest file) to 51 (the smallest).")

    def settings(self) -> dict[str, object]:
        """Likewise."""
        codec: dict[str, object] = {} if self.codec == Encoding.codec else {"codec": self.codec}
        return codec | ({} if self.crf in (None, USUAL_CRF[self.codec]) else {"crf": self.crf})


WHOLE, USUAL_ENCODING = Span(), Encoding()


def _seconds(flag: str, text: str) -> float:
    if found := _TIME.fullmatch(text.strip()):
        parts = [float(part) for part in found.groups() if part]
        seconds = sum(part * 60**place for place, part in enumerate(reversed(parts)))
        if all(part < 60 for part in parts[1:]) and seconds < 10**9:
            return round(seconds, 6)
    raise RestoreError(f"{flag} is {text!r}. Give seconds, as in 90.5, or a time, as in 1:30 or 1:02:30.5.")
