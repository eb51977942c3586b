"""Find images, pair them by name, and report every faulty file at once."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array, check_size
from uw_restore_core.picture.borders import find_borders

_SUFFIXES = {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp", ".bmp"}
_PAIR_LAYOUTS = (("input", "reference"), ("input", "GT"), ("labeled/input", "labeled/GT"))
_FAULTS_SHOWN = 20


def find_images(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise RestoreError(f"{folder} is not a folder. Check the path; a recipe's paths start from --data.")
    images = [
        path
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() in _SUFFIXES and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]
    if not images:
        raise RestoreError(f"{folder} holds no images. Give a folder of JPEG, PNG, TIFF, WebP or BMP files.")
    return images


def find_unlabeled(folder: Path) -> list[Path]:
    """The images of a plain folder, or the inputs alone in Semi-UIR's layout and in a folder of pairs."""
    return find_images(next((path for path in (folder / "unlabeled/input", folder / "input") if path.is_dir()), folder))


def holds_pairs(folder: Path) -> Path | None:
    """The folder of inputs, if this is a folder of pairs."""
    layouts = ([folder / name for name in layout] for layout in _PAIR_LAYOUTS)
    return next((inputs for inputs, references in layouts if inputs.is_dir() and references.is_dir()), None)


def find_pairs(folder: Path) -> list[tuple[Path, Path]]:
    for inputs, references in _PAIR_LAYOUTS:
        if (folder / inputs).is_dir() and (folder / references).is_dir():
            return pair_by_name(folder / inputs, folder / references)
    raise RestoreError(f"{folder} holds no pairs. It needs input/ and reference/, or labeled/input/ and labeled/GT/.")


def pair_by_name(first: Path, second: Path) -> list[tuple[Path, Path]]:
    """Match the images of two folders by relative path, whatever their suffixes."""
    faults = []
    sides: list[dict[Path, Path]] = [{}, {}]
    for side, folder in zip(sides, (first, second), strict=True):
        for path in find_images(folder):
            twin = side.setdefault(path.relative_to(folder).with_suffix(""), path)
            if twin != path:
                faults.append(f"{path} has the same name as {twin.name}")
    for side, other, folder in ((sides[0], sides[1], second), (sides[1], sides[0], first)):
        faults += [f"{path} has no partner in {folder}" for name, path in side.items() if name not in other]
    pairs = [(path, sides[1][name]) for name, path in sides[0].items() if name in sides[1]]
    if faults:  # Read the rest too, so that one report lists everything to mend.
        _refuse(faults + [result for pair in pairs if isinstance(result := _read_group(pair, 8), str)])
    return pairs


def read_image(path: Path) -> Array:
    """HxWx3 uint8 RGB, upright. A 16-bit grey image, such as a depth map, is scaled by its own maximum."""
    try:
        with Image.open(path) as file:
            check_size(*file.size)
            image = ImageOps.exif_transpose(file)
            if image.mode.startswith(("I", "F")):
                levels = np.asarray(image, np.float32)
                image = Image.fromarray((levels * (255 / max(levels.max(), 1e-6))).round().astype(np.uint8))
            return np.array(image.convert("RGB"))
    except (OSError, SyntaxError, Image.DecompressionBombError, RestoreError) as error:
        raise RestoreError(f"{path} is unreadable ({error}). Replace or remove it") from error


def load_groups(groups: Sequence[Sequence[Path]], size: int, without_bars: bool = False) -> Tensor:
    """N x 3k x size x size uint8, where each group's k images are the same size and lie along the channels."""
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda group: _read_group(group, size, without_bars), groups))
    _refuse([result for result in results if isinstance(result, str)])
    return to_batch(result for result in results if not isinstance(result, str))


def to_batch(images: Iterable[Array]) -> Tensor:
    return torch.from_numpy(np.stack([image.transpose(2, 0, 1) for image in images])).contiguous()


def to_pictures(batch: Tensor) -> list[Array]:
    """HxWx3 uint8 arrays from a float batch in 0..1."""
    return list(to_bytes(batch).permute(0, 2, 3, 1).contiguous().cpu().numpy())


def to_bytes(batch: Tensor) -> Tensor:
    return (batch.detach().clamp(0, 1) * 255).round().to(torch.uint8)


def squash(image: Array, size: int) -> Array:
    """Square, as the runtime's thumbnail is, whatever the aspect ratio."""
    for shape in ((size, image.shape[0]), (size, size)):  # One axis may shrink while the other grows.
        shrinking = shape[0] * shape[1] < image.shape[0] * image.shape[1]
        image = cv2.resize(image, shape, interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_CUBIC)
    return image


def _read_group(group: Sequence[Path], size: int, without_bars: bool = False) -> Array | str:
    """The squashed images, or what is wrong with them."""
    try:
        images = [read_image(path) for path in group]
    except RestoreError as error:
        return str(error)
    if len({image.shape for image in images}) > 1:
        return " but ".join(f"{path} is {i.shape[1]}x{i.shape[0]}" for path, i in zip(group, images, strict=True))
    if without_bars:  # As the runtime crops them.
        images = list(map(find_borders(images[0]).crop, images))
    return np.concatenate([squash(image, size) for image in images], axis=2)


def _refuse(faults: list[str]) -> None:
    if faults:
        more = [f"and {len(faults) - _FAULTS_SHOWN} more"] if len(faults) > _FAULTS_SHOWN else []
        raise RestoreError("\n  ".join(["Mend or remove these files:", *faults[:_FAULTS_SHOWN], *more]))
