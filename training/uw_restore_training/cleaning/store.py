"""Clips kept on disk. Each follows from the photos, the seed and its number, and is made when first asked for."""

import hashlib
import multiprocessing
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from uw_restore_core.backends import cleaner_file, onnxruntime_cpu
from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array
from uw_restore_core.operating_system import core_share
from uw_restore_core.rendering.cleaning import CleaningStream
from uw_restore_core.rendering.plain_cleaning import to_planes
from uw_restore_training.cleaning.dice import SIDE, Dice
from uw_restore_training.cleaning.scene import PHOTO_SIDE
from uw_restore_training.cleaning.synthesis import synthesise
from uw_restore_training.cleaning.themes import THEMES
from uw_restore_training.data.folders import find_images, read_image
from uw_restore_training.recipe import MOST_OF_A_THEME
from uw_restore_training.tensor_file import load_tensors, save_tensors

LEVEL = 64
"""Of the stored planes."""
# Raise it with any change to the synthesis or the conditions, so that clips made before are not used.
_REVISION = 5
_CLIPS_WORTH_A_PROCESS = 40


class ClipStore:
    """A clip has, for each frame:

    ``luma``: as received, with snow and without. ``halves``: the two chromas of each, and the precious places.
    ``conditions``: played forwards and backwards, the blocks' flow, light and two noises.
    """

    def __init__(self, photo_folders: Sequence[Path], seed: int, folder: Path) -> None:
        self._photos = [_middle(path) for photos in photo_folders for path in find_images(photos)]
        self._seed = seed
        digest = hashlib.sha256(f"{_REVISION} {seed} {cleaner_file.load_cleaner('cpu').sha256}".encode())
        for photo in self._photos:
            digest.update(photo.tobytes())
        self._folder = folder / digest.hexdigest()[:12]

    def load(self, numbers: Sequence[int], device: torch.device) -> dict[str, Tensor]:
        """All of these clips, stacked. Those that are new are made first, on every core."""
        new = [number for number in numbers if not self._path(number).exists()]
        if (workers := min(core_share(), len(new) // _CLIPS_WORTH_A_PROCESS)) > 1:
            with multiprocessing.get_context("spawn").Pool(workers, cv2.setNumThreads, (1,)) as pool:
                pool.map(self._make, [new[first::workers] for first in range(workers)])
        else:
            self._make(new)
        stacks: dict[str, Tensor] = {}
        for place, number in enumerate(numbers):
            for name, part in load_tensors(self._path(number), "clip")[0].items():
                if not place:
                    stacks[name] = part.new_empty(len(numbers), *part.shape, device=device)
                stacks[name][place] = part
        return stacks

    def _path(self, number: int) -> Path:
        return self._folder / f"{number}.safetensors"

    def _make(self, numbers: Sequence[int]) -> None:
        cleaners = onnxruntime_cpu.CpuCleaners()
        for number in numbers:
            theme, dice = list(THEMES.values())[number // MOST_OF_A_THEME], Dice(self._seed, number)
            clip = synthesise(dice, self._photos, theme)
            deep = [(truth * 257).round().astype(np.uint16) for truth in (clip.snowy, clip.clean)]
            planes = [list(map(to_planes, versions)) for versions in zip(clip.received, *deep, strict=True)]
            precious = np.maximum.reduce([clip.precious[:, None, y::2, x::2, 0] for y, x in np.ndindex(2, 2)])
            chroma = np.array([[plane for _, *both in frame for plane in both] for frame in planes])
            stored = {
                "luma": _fixed(np.array([[luma for luma, *_ in frame] for frame in planes])),
                "halves": _fixed(np.concatenate([chroma, precious], 1)),
            }
            conditions = []
            for order in (1, -1):
                stream = CleaningStream(cleaners.start("cpu", SIDE, SIDE))
                desnow = float(np.clip(dice.uniform(*theme.desnow_percent) / 100, 0, 1))
                conditions.append([_conditions(stream, frame, desnow) for frame in clip.received[::order]][::order])
            stored["conditions"] = torch.from_numpy(np.stack(conditions, 1))
            save_tensors(self._path(number), "clip", stored)


def _conditions(stream: CleaningStream, frame: Array, desnow: float) -> Array:
    """They are found on the CPU, and hardly depend on the network, so the shipped cleaner finds them once."""
    flow, light, noise = stream(np.ascontiguousarray(frame), True, desnow)
    return np.concatenate([0 * noise if flow is None else flow, light[None], noise])


def _fixed(levels: Array) -> Tensor:
    return torch.from_numpy(np.rint(levels * LEVEL).astype(np.int16))


def _middle(path: Path) -> Array:
    """The largest square of a photo, shrunk to one size."""
    photo = read_image(path)
    side = min(photo.shape[:2])
    if side < PHOTO_SIDE:
        raise RestoreError(f"{path} is {side} pixels on its shorter side. Give sharp photos of {PHOTO_SIDE} or more.")
    top, left = ((length - side) // 2 for length in photo.shape[:2])
    return cv2.resize(photo[top : top + side, left : left + side], (PHOTO_SIDE,) * 2, interpolation=cv2.INTER_AREA)
