"""The names that rosbag2 gives to the files of one recording."""

import re
from collections.abc import Collection
from typing import NamedTuple

_ENDING = r"\.(?:mcap|db3)(?:\.zstd)?"
_DATED = re.compile(rf"(?P<number>[0-9]+)_(?P<name>.*)_[0-9]{{4}}(_[0-9]{{2}}){{2}}-[0-9_]{{8}}{_ENDING}", re.I | re.S)
_NUMBERED = re.compile(rf"(?P<name>.*?)(_(?P<number>[0-9]+))?{_ENDING}", re.I | re.S)


class Split(NamedTuple):
    recording: str
    number: int | None
    is_dated: bool


def split_of(name: str) -> Split | None:
    """For dive_0.mcap, 0_dive_2024_06_01-10_15_00.mcap, or a bare dive.mcap."""
    if not (found := _DATED.fullmatch(name) or _NUMBERED.fullmatch(name)):
        return None
    return Split(found["name"], int(found["number"]) if found["number"] else None, found.re is _DATED)


def unpacked_name(name: str) -> str:
    return name.removesuffix(".zstd")


def are_one_recording(names: Collection[str]) -> bool:
    """Two recordings with dated names may differ only in their dates, but each counts its files from 0."""
    splits = [split for name in set(map(unpacked_name, names)) if (split := split_of(name))]
    dated = [split.number for split in splits if split.is_dated]
    return len({(split.recording, split.is_dated) for split in splits}) == 1 and len(set(dated)) == len(dated)


def missing_between(names: Collection[str]) -> int:
    numbers = {split.number for split in map(split_of, names) if split and split.number is not None}
    return max(numbers) - min(numbers) + 1 - len(numbers) if numbers else 0
