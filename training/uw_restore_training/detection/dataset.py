"""YOLO data sets. Read here rather than by Ultralytics, whose loader writes caches into them and runs `download:`."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array
from uw_restore_tools.files.kinds import is_photo
from uw_restore_tools.files.recordings import files_under

SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class Dataset:
    path: Path
    settings: dict[str, Any]
    names: dict[int, str]

    @property
    def splits(self) -> list[str]:
        return [split for split in SPLITS if self.settings.get(split)]

    def images(self, split: str) -> list[Path]:
        if split not in self.splits:
            raise RestoreError(f"{self.path} has no '{split}' split. It has: {', '.join(self.splits) or 'none'}.")
        entries = self.settings[split]
        listed = entries if isinstance(entries, list) else [entries]
        images = [image for entry in listed for image in _images_at(self._locate(str(entry)))]
        if not images:
            raise RestoreError(f"{self.path}: '{split}' holds no JPEG, PNG, TIFF, WebP or BMP image. Check its path.")
        return images

    def boxes(self, image: Path) -> Array:
        """Rows of class, left, top, right, bottom in fractions of the image. A polygon counts as its bounding box."""
        path = label_path(image)
        boxes = []
        for number, line in enumerate(_lines(path) if path.exists() else [], start=1):
            if line:
                try:
                    boxes.append(self._box(np.array(line.split(), float)))
                except ValueError as error:
                    raise RestoreError(
                        f"{path}, line {number}: {error}. Write 'class x y width height', in fractions of the image."
                    ) from None
        return np.unique(np.array(boxes).reshape(-1, 5), axis=0)

    def _box(self, values: Array) -> list[float]:
        if values[0] not in self.names:
            raise ValueError(f"class {values[0]:g} is not among the names in {self.path.name}")
        if len(values) < 5 or len(values) % 2 == 0:
            raise ValueError(f"{len(values)} numbers are neither a box nor a polygon")
        points = values[1:].reshape(-1, 2)
        if not ((points >= -0.01) & (points <= 1.01)).all():
            raise ValueError("a coordinate is outside 0 to 1")
        if len(points) == 2:
            points = points[0] + np.outer([-0.5, 0.5], points[1])
        return [values[0], *points.min(axis=0), *points.max(axis=0)]

    def _locate(self, entry: str) -> Path:
        root = Path(str(self.settings.get("path") or "").replace("\\", "/")).expanduser()
        entry = entry.replace("\\", "/")
        # Roboflow writes ../train/images for ./train/images.
        places = [self.path.parent / root / entry, self.path.parent / root / entry.removeprefix("../")]
        if root != Path():
            places.append(root / entry)
        for place in places:
            if place.exists():
                return Path(os.path.abspath(place))
        raise RestoreError(f"{self.path} names {places[0]}, which does not exist. Correct the entry or its 'path:'.")


def read_dataset(path: Path) -> Dataset:
    path = path / "data.yaml" if path.is_dir() else path
    if not path.is_file():
        raise RestoreError(f"{path} does not exist. Pass a YOLO data set's data.yaml.")
    try:
        settings = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise RestoreError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    names = settings.get("names") if isinstance(settings, dict) else None
    names = dict(enumerate(names)) if isinstance(names, list) else names
    if not names or not isinstance(names, dict) or not all(str(key).isdigit() for key in names):
        raise RestoreError(f"{path} lists no classes. Add, for example, 'names: [urchin, scallop]'.")
    if "validation" in settings:
        settings.setdefault("val", settings.pop("validation"))
    return Dataset(path, settings, {int(key): str(name) for key, name in names.items()})


def label_path(image: Path) -> Path:
    """The last folder called images becomes labels; without one, the label lies beside the image."""
    return Path("/labels/".join(image.as_posix().rsplit("/images/", 1))).with_suffix(".txt")


def _images_at(place: Path) -> list[Path]:
    if place.is_dir():
        return [file for file in files_under(place) if is_photo(file)]
    images = [Path(os.path.abspath(place.parent / line.replace("\\", "/"))) for line in _lines(place) if line]
    for image in images:
        if not image.is_file() or not is_photo(image):
            raise RestoreError(f"{place} lists {image}, which is not an image file. Give paths from the list's folder.")
    return images


def _lines(path: Path) -> list[str]:
    try:
        return [line.strip() for line in path.read_text(encoding="utf-8-sig").splitlines()]
    except UnicodeDecodeError:
        raise RestoreError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
