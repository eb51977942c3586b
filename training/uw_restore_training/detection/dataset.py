"""YOLO data sets. Read here rather than by Ultralytics, whose loader writes caches into them and runs `download:`."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array
from uw_restore_tools.files.recordings import files_under
from uw_restore_tools.photos.formats import format_of_photo
from uw_restore_training.detection.detector import import_ultralytics

SPLITS = ("train", "val", "test")
# Those that Ultralytics takes for images.
_ENDINGS = {
    ".avif",
    ".bmp",
    ".dng",
    ".heic",
    ".heif",
    ".jp2",
    ".jpeg",
    ".jpg",
    ".mpo",
    ".png",
    ".tif",
    ".tiff",
    ".webp",
}
_FAULTS_SHOWN = 5
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dataset:
    path: Path
    settings: dict[str, Any]
    names: dict[int, str]

    @property
    def splits(self) -> list[str]:
        return [split for split in SPLITS if self.settings.get(split)]

    def places(self, split: str) -> list[Path]:
        """The split's folders and lists of images."""
        if split not in self.splits:
            raise RestoreError(f"{self.path} has no '{split}' split. It has: {', '.join(self.splits) or 'none'}.")
        entries = self.settings[split]
        return [self._locate(_as_path(entry)) for entry in (entries if isinstance(entries, list) else [entries])]

    def images(self, split: str) -> list[Path]:
        """Files that are missing or are no pictures are left out with a warning, as Ultralytics leaves them out."""
        named = [file for place in self.places(split) for file in _files_at(place) if file.suffix.lower() in _ENDINGS]
        readable = {file: bool(format_of_photo(file)) for file in named}
        faults = [f"{file} is missing, or not a picture that can be read." for file in named if not readable[file]]
        if len(faults) == len(named):
            raise RestoreError(" ".join([f"{self.path}: '{split}' holds no image.", *faults[:1], "Check its path."]))
        _warn_of(faults)
        return [file for file in named if readable[file]]

    def all_images(self) -> dict[str, list[Path]]:
        """By split. Training needs no test split, and Roboflow names one even where it exports none."""
        images = {}
        for split in self.splits:
            try:
                images[split] = self.images(split)
            except RestoreError:
                if split != "test" or not images:
                    raise
                _log.warning("Left out: the 'test' split, since %s has no images there.", self.path)
        return images

    def labelled(self, split: str) -> dict[Path, Array]:
        """Each image's ``boxes``. One with a wrong label is left out with a warning, as Ultralytics leaves it out."""
        labelled, faults = {}, []
        for image in self.images(split):
            try:
                labelled[image] = self.boxes(image)
            except RestoreError as error:
                faults.append(str(error))
        if not any(map(len, labelled.values())):
            remedy = faults[0] if faults else "Put labels/ beside images/."
            raise RestoreError(f"The '{split}' images of {self.path} have no boxes. {remedy}")
        _warn_of(faults)
        return labelled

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
        if (shape := self.settings.get("kpt_shape")) and len(values) == 5 + np.prod(shape):
            values = values[:5]
        if len(values) < 5 or len(values) % 2 == 0:
            raise ValueError(f"{len(values)} numbers are neither a box nor a polygon")
        points = values[1:].reshape(-1, 2)
        if not ((points >= -0.01) & (points <= 1.01)).all():
            raise ValueError("a coordinate is outside 0 to 1")
        if len(points) == 2:
            points = points[0] + np.outer([-0.5, 0.5], points[1])
        return [values[0], *points.min(axis=0), *points.max(axis=0)]

    def _locate(self, entry: Path) -> Path:
        for place in self._readings(entry):
            if place.exists():
                # Ultralytics follows a link to a folder of images, and finds the labels where it leads.
                labelled_there = "images" in place.resolve().parts and label_path(place.resolve() / "_").parent.is_dir()
                return place.resolve() if labelled_there else Path(os.path.abspath(place))
        raise RestoreError(f"{self.path} names {entry}, which does not exist. Correct the entry or its 'path:'.")

    def _readings(self, entry: Path) -> Iterator[Path]:
        """Where an entry may lead, the likeliest first."""
        beside, root = self.path.parent, _as_path(self.settings.get("path") or "")
        # Roboflow's site writes ../train/images for ./train/images.
        entries = [entry, Path(*entry.parts[1:])] if entry.parts[:1] == ("..",) else [entry]
        roots = [root, beside / root] if self.settings.get("path") else [beside]
        yield from (each / name for each in roots for name in entries)
        # Its client starts each entry with the download's folder, as it was named then and there.
        parts = (root / entry).parts
        if "roboflow" in self.settings or (beside.resolve().name,) == parts[-3:-2]:
            yield beside.joinpath(*parts[-2:])
        if self.settings.get("path") and not root.is_absolute():
            with suppress(RestoreError):
                yield from (import_ultralytics().utils.DATASETS_DIR / root / name for name in entries)


def read_dataset(path: Path) -> Dataset:
    path = _file_in(path) if path.is_dir() else path
    if path.suffix.lower() in (".zip", ".tar", ".gz", ".tgz"):
        raise RestoreError(f"{path} is an archive. Unpack it, and pass its data.yaml.")
    if not path.is_file():
        raise RestoreError(f"{path} does not exist. Pass a YOLO data set's data.yaml.")
    # Ultralytics drops the same characters, so the names are those that the detector learned.
    text = yaml.reader.Reader.NON_PRINTABLE.sub("", path.read_text("utf-8-sig", errors="ignore"))
    try:
        written = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError) as error:
        raise RestoreError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    settings = {key: value for key, value in written.items() if value != "None"} if isinstance(written, dict) else {}
    if "validation" in settings:
        settings.setdefault("val", settings.pop("validation"))
    return Dataset(path, settings, _class_names(path, settings))


def label_path(image: Path) -> Path:
    """The last folder called images becomes labels; without one, the label lies beside the image."""
    return Path("/labels/".join(image.as_posix().rsplit("/images/", 1))).with_suffix(".txt")


def _file_in(folder: Path) -> Path:
    found = sorted(folder.glob("*.y*ml")) or sorted(folder.rglob("*.y*ml"))
    usual = [file for file in found if file.stem in ("data", folder.resolve().name)]
    if len(usual or found) != 1:
        raise RestoreError(f"{folder} holds {len(found)} YAML files. Pass a YOLO data set's data.yaml.")
    return (usual or found)[0]


def _class_names(path: Path, settings: dict[str, Any]) -> dict[int, str]:
    names, count = settings.get("names"), str(settings.get("nc")).removesuffix(".0")
    if names is None and count.isdecimal() and len(count) <= 5:
        names = [f"class_{index}" for index in range(int(count))]
    names = dict(enumerate(names)) if isinstance(names, list) else names
    if not names or not isinstance(names, dict) or not all(str(key).isdecimal() for key in names):
        raise RestoreError(f"{path} lists no classes. Add, for example, 'names: [urchin, scallop]'.")
    return {int(key): str(name) for key, name in names.items()}


def _as_path(written: object) -> Path:
    return Path(os.path.expanduser(str(written).replace("\\", "/")))


def _files_at(place: Path) -> list[Path]:
    """A list's lines start from its own folder if they begin with ./ or exist there, and else from the current one."""
    if place.is_dir():
        return files_under(place)
    own = {line: place.parent / _as_path(line) for line in _lines(place) if line}
    return [
        Path(os.path.abspath(file if line.startswith("./") or os.path.isfile(file) else _as_path(line)))
        for line, file in own.items()
    ]


def _warn_of(faults: Sequence[str]) -> None:
    for fault in faults[:_FAULTS_SHOWN]:
        _log.warning("Left out: %s", fault)
    if len(faults) > _FAULTS_SHOWN:
        _log.warning("Left out: %d more images.", len(faults) - _FAULTS_SHOWN)


def _lines(path: Path) -> list[str]:
    try:
        return [line.strip() for line in path.read_text(encoding="utf-8-sig").splitlines()]
    except UnicodeDecodeError:
        raise RestoreError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
