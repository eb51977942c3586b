"""A GoPro's clock and lens. Its creation time may be local, shared by all chapters, or that of a time-lapse."""

import math
import re
import statistics
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from uw_restore_core.errors import RestoreError
from uw_restore_tools.footage.capture import gpmf
from uw_restore_tools.footage.capture.facts import FULL_FRAME_DIAGONAL, Clock, Device
from uw_restore_tools.footage.capture.tags import NO_ZONE, UNEVEN, length_of, tags_in, time_in
from uw_restore_tools.videos.reader import open_video

# GX010042 is followed by GX020042, and GOPR0042 by GP010042. GoPro Labs can put a prefix first.
_NAME = re.compile(r"(.*)(?:(G[HX])([0-9]{2})|GP([0-9]{2})|GOPR)([0-9]{4})(.*)", re.IGNORECASE)
_FIRMWARE = re.compile(r"H(?:D[0-9]|([0-9]{2}))\.[0-9]{2}\.")
_FIRST_UTC_FIRMWARE = 22  # the HERO11's
_INTERVAL = re.compile(r"([1-9][0-9]{0,3})_([1-9][0-9]{0,3})(SEC|MIN)")  # so many frames in so long
_TIME_WARP = re.compile(r"[0-9]+X|AUTO")


def is_gopro(path: Path, tags: dict[str, str]) -> bool:
    """A file that was copied into another container may have only its name left."""
    is_named_so = (name := _NAME.fullmatch(path.name)) and not name[1]
    return bool("GoPro" in tags.get("handler_name", "") or _FIRMWARE.match(tags.get("firmware", "")) or is_named_so)


def gopro_capture(path: Path) -> tuple[Clock, Device]:
    chapters = _Chapters(path)
    return chapters.clock(), chapters.own.device


@dataclass
class _Chapter:
    device: Device
    stamp: float | None  # its creation time as stored, in seconds since 1970
    zone: float | None  # how far that is ahead of UTC
    length: float  # played seconds
    pace: float | None
    fixes: list[tuple[float, float]]
    is_later: bool  # by its own word, not the first of its recording

    @property
    def start_by_gps(self) -> float | None:
        """A median, since the first fix is often a stale one."""
        if not self.fixes or self.pace is None:
            return None
        return statistics.median(real - played * self.pace for played, real in self.fixes)


class _Chapters:
    """A file, and the others of its recording that lie beside it, by number from 0."""

    def __init__(self, path: Path) -> None:
        recording, self._number = _place_of(path)
        places = {each: _place_of(each) for each in path.parent.iterdir()} if recording else {}
        self._paths = {number: each for each, (other, number) in places.items() if other == recording}
        self.own = _read(path)
        self._read: dict[int, _Chapter | None] = {self._number: self.own}

    def clock(self) -> Clock:
        own = self.own
        if own.pace is None:
            return Clock(own.fixes, None, doubt="" if own.fixes else UNEVEN)
        if (by_gps := own.start_by_gps) is not None:
            return Clock([(0.0, by_gps)], own.pace)
        if (start := self._start(self._number)) is None:
            return Clock(doubt="its time counts from earlier chapters, which are not beside it" if own.stamp else "")
        ahead = self._ahead_of_gps()
        ahead = own.zone if ahead is None else ahead
        return Clock([(0.0, start - (ahead or 0))], own.pace, ahead is not None, NO_ZONE if ahead is None else "")

    def _start(self, number: int) -> float | None:
        """By the camera's clock."""
        if not (chapter := self._get(number)):
            return None
        if not number:
            return None if chapter.is_later else chapter.stamp
        if not (before := self._get(number - 1)) or before.pace is None:
            return None
        if before.stamp != chapter.stamp:
            return chapter.stamp
        start = self._start(number - 1)
        return None if start is None else start + before.length * before.pace

    def _ahead_of_gps(self) -> float | None:
        """There is no fix under water, but the recording may have begun or ended on deck."""
        for number in sorted(self._paths):
            chapter, start = self._get(number), self._start(number)
            if chapter and start is not None and (by_gps := chapter.start_by_gps) is not None:
                return start - by_gps
        return None

    def _get(self, number: int) -> _Chapter | None:
        if number not in self._read:
            self._read[number] = None
            with suppress(KeyError, RestoreError, OSError):
                self._read[number] = _read(self._paths[number])
        return self._read[number]


def _place_of(path: Path) -> tuple[str, int]:
    if not (name := _NAME.fullmatch(path.name.upper())):
        return "", 0
    prefix, kind, newer, older, recording, rest = name.groups()
    return f"{prefix}/{kind}/{recording}/{rest}", max(int(newer) - 1, 0) if newer else int(older or 0)


def _read(path: Path) -> _Chapter:
    settings = gpmf.settings_of(path)
    with open_video(path) as video:
        tags, length = tags_in(video.container), length_of(video.container)
        pace = _pace(settings, float(video.rate), has_sound=bool(video.sound))
        fixes = []
        for seconds, sample in gpmf.telemetry(video.container):
            settings.setdefault("MINF", sample.get("DVNM", ""))
            if (time := gpmf.gps_time(sample)) is not None:
                fixes.append((seconds, time))
    paces = [(late[1] - early[1]) / (late[0] - early[0]) for early, late in pairwise(fixes) if late[0] > early[0]]
    if pace and paces and not 2 / 3 < statistics.median_low(paces) / pace < 3 / 2:
        pace = None
    stamp, zone = _creation(settings, tags)
    return _Chapter(_device(settings), stamp, zone, length, pace, fixes, (_number(settings, "CPIN") or 0) > 1)


def _pace(settings: gpmf.Values, rate: float, has_sound: bool) -> float | None:
    """An ordinary video may hold a RATE too, left over from another mode. Its MTYP is 0, or it has sound."""
    setting = "" if settings.get("MTYP") == 0 else str(settings.get("RATE", ""))
    if _TIME_WARP.fullmatch(setting):  # The camera picks its frames by their steadiness, and can slow to real speed.
        return None
    if not has_sound and (interval := _INTERVAL.fullmatch(setting)):
        return rate * int(interval[2]) * (60 if interval[3] == "MIN" else 1) / int(interval[1])
    return 1.0


def _creation(settings: gpmf.Values, tags: dict[str, str]) -> tuple[float | None, float | None]:
    minutes, local = _number(settings, "TZON"), _number(settings, "CDAT")
    zone = None if minutes is None else 60 * minutes
    if local and zone is not None:
        return local, zone
    firmware = _FIRMWARE.match(str(settings.get("FMWR") or tags.get("firmware", "")))
    if firmware and int(firmware[1] or 0) >= _FIRST_UTC_FIRMWARE:
        zone = 0
    stored = time_in(tags.get("creation_time", ""))
    return stored[0] if stored else None, zone if firmware else None


def _device(settings: gpmf.Values) -> Device:
    """All its views but Linear are fisheyes, in which the angle grows evenly from the centre."""
    half_angle, focal = math.radians(_number(settings, "ZFOV") or 0) / 2, 0.0
    if 0.1 < half_angle < math.pi / 2:
        focal = FULL_FRAME_DIAGONAL / 2 / (math.tan(half_angle) if settings.get("VFOV") == "L" else half_angle)
    model = str(settings.get("MINF", ""))
    return Device("GoPro", "" if model == "Camera" else model, focal_35mm=focal)


def _number(settings: gpmf.Values, key: str) -> float | None:
    value = settings.get(key)
    return value if isinstance(value, int | float) and math.isfinite(value) else None
