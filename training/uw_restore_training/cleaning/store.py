"""Clips kept on disk. Each follows from the photos, the seed and its number, and is made when first asked for."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import cv2
import torch
from torch import Tensor

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array
from uw_restore_training.cleaning.dice import Dice
from uw_restore_training.cleaning.scene import PHOTO_SIDE
from uw_restore_training.cleaning.synthesis import synthesise
from uw_restore_training.cleaning.themes import THEMES
from uw_restore_training.data.folders import find_images, read_image
from uw_restore_training.networks.cleaner import pack, planes
from uw_restore_training.recipe import MOST_OF_A_THEME
from uw_restore_training.tensor_file import load_tensors, save_tensors

# Raise it with any change to the synthesis, so that clips made before are not used.
_REVISION = 2


class ClipStore:
    def __init__(self, photo_folders: Sequence[Path], seed: int, folder: Path) -> None:
        self._photos = [_middle(path) for photos in photo_folders for path in find_images(photos)]
        self._seed = seed
        digest = hashlib.sha256(f"{_REVISION} {seed}".encode())
        for photo in self._photos:
            digest.update(photo.tobytes())
        self._folder = folder / digest.hexdigest()[:12]

    def __getitem__(self, number: int) -> dict[str, Tensor]:
        """``received`` RGB bytes, the ``precious`` places, and the steps to both truths."""
        path = self._folder / f"{number}.safetensors"
        if not path.exists():
            save_tensors(path, "clip", self._render(number))
        return load_tensors(path, "clip")[0]

    def _render(self, number: int) -> dict[str, Tensor]:
        theme = list(THEMES.values())[number // MOST_OF_A_THEME]
        clip = synthesise(Dice(self._seed, number), self._photos, theme)
        received, snowy, clean, precious = (torch.from_numpy(part).permute(0, 3, 1, 2) for part in clip)
        stored = {
            "received": received,
            "precious": (torch.max_pool2d(precious, 2) * 255).byte(),
        }
        # Half precision is too coarse for a bright level, so a truth is kept as its difference from the input.
        for name, truth in (("to_snowy", snowy), ("to_clean", clean)):
            stored[name] = pack(*planes(truth - received)).half()
        return stored


def _middle(path: Path) -> Array:
    """The largest square of a photo, shrunk to one size."""
    photo = read_image(path)
    side = min(photo.shape[:2])
    if side < PHOTO_SIDE:
        raise RestoreError(f"{path} is {side} pixels on its shorter side. Give sharp photos of {PHOTO_SIDE} or more.")
    top, left = ((length - side) // 2 for length in photo.shape[:2])
    return cv2.resize(photo[top : top + side, left : left + side], (PHOTO_SIDE,) * 2, interpolation=cv2.INTER_AREA)
