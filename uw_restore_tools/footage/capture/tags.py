"""A video's clock and camera, by its container's tags."""

import re
from contextlib import suppress
from datetime import datetime, timezone
from typing import Any

from uw_restore_core.media.ffmpeg import fraction, tags_of
from uw_restore_tools.footage.capture.facts import Clock, Device

NO_ZONE = "its camera stores local time without the time zone"
UNEVEN = "it was not recorded at a known, even speed"

_KEY_EXTRAS = re.compile(r"^com\.(apple\.quicktime|android)\.|-[a-z]{3}(-[a-z]{2})?$")  # a namespace, a language
# By their names or their files' brands. Some of their models store UTC, but no file says which it holds.
_LOCAL_TIME_MAKERS = re.compile(r"olympus|om digital|niko|pana|canon|caep|fujifilm|pentax|ricoh|kodak", re.IGNORECASE)


def tags_in(container: Any) -> dict[str, str]:
    """The file's and its first video track's, under plain lower-case keys."""
    tags: dict[str, str] = {}
    for owner in (container, container.streams.video[0]):
        for key, value in tags_of(owner).items():
            # A tag that is stored twice comes as "first;second".
            for name in (key.lower(), _KEY_EXTRAS.sub("", key.lower())):
                tags.setdefault(name, value.partition(";")[0].strip(" \0"))
    return tags


def length_of(container: Any) -> float:
    """Of the picture, in seconds. Sound may run on past it."""
    video = container.streams.video[0]
    return float(video.duration * fraction(video.time_base)) if video.duration else (container.duration or 0) / 1e6


def time_in(tag: str) -> tuple[float, bool] | None:
    """Its seconds since 1970, and whether it names a time zone."""
    for layout in ("%Y-%m-%dT%H:%M:%S.%f%z", "%Y-%m-%dT%H:%M:%S%z", "%Y-%m-%dT%H:%M:%S"):
        with suppress(ValueError):
            time = datetime.strptime(tag.replace(" ", "T"), layout)
            return time.replace(tzinfo=time.tzinfo or timezone.utc).timestamp(), time.tzinfo is not None
    return None


def tagged_device(tags: dict[str, str]) -> Device:
    make, model = tags.get("make") or tags.get("manufacturer", ""), tags.get("model", "")
    if not make and (encoder := tags.get("encoder", "")).startswith("DJI"):
        make, model = "DJI", model or encoder.removeprefix("DJI").strip()
    focal = _number(tags.get("camera.focal_length.35mm_equivalent", ""))
    return Device(make, model, tags.get("camera.lens_model", ""), focal)


def tagged_clock(container: Any, tags: dict[str, str]) -> Clock:
    # Apple's tag outlives an export, which sets the usual one anew.
    apples = time_in(tags.get("creationdate", ""))
    if not (stored := apples or time_in(tags.get("creation_time", ""))):
        return Clock()
    if (pace := _pace(container, tags)) is None:
        return Clock(doubt=UNEVEN)
    began, is_utc = stored
    if not apples:
        maker = " ".join(tags.get(key, "") for key in ("make", "compatible_brands"))
        is_utc = is_utc and not _LOCAL_TIME_MAKERS.search(maker)
        if any(key.startswith("com.android.") for key in tags):  # It dates a recording as it closes the file.
            began -= length_of(container) * pace
    return Clock([(0.0, began)], pace, is_utc, "" if is_utc else NO_ZONE)


def _pace(container: Any, tags: dict[str, str]) -> float | None:
    if "lapse" in tags.get("com.apple.photos.capturemode", "").lower():
        return None
    played, captured = float(fraction(container.streams.video[0].average_rate)), _number(tags.get("capture.fps", ""))
    # A phone also drops below the rate that it was set to, in poor light.
    if not played or not captured or played / 1.5 < captured < 3.5 * played:
        return 1.0
    return played / captured if captured < played else None  # Slow motion may be of only a part.


def _number(text: str) -> float:
    found = re.match(r"[0-9]{1,4}(\.[0-9]+)?", text)
    return float(found[0]) if found else 0.0
