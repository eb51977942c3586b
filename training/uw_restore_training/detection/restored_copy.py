"""A copy of a YOLO data set with its images restored. Geometry is unchanged, so the labels are copied as they are."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

import yaml

from uw_restore_core.atomic import atomic_folder
from uw_restore_core.errors import RestoreError
from uw_restore_core.restorer import Restorer
from uw_restore_tools.batches.execution import run_batch
from uw_restore_tools.batches.job import Job, Running
from uw_restore_tools.batches.reruns import Outputs
from uw_restore_tools.files.kinds import PHOTO_FORMATS
from uw_restore_tools.photos.restore import PhotoTask, with_neighbours
from uw_restore_training.detection.dataset import Dataset, label_path
from uw_restore_training.detection.setting import PARAMETERS

_KEPT_SETTINGS = ("kpt_shape", "flip_idx", "kpt_names", "channels", "roboflow")


def write_restored_copy(
    dataset: Dataset,
    output: Path,
    restorer: Restorer,
    mask: Path | None,
    with_raw: bool,
    write_parameters: Callable[[Path], None],
) -> None:
    """``with_raw`` adds the raw images to the training split alone; the others stay as the detector will be fed."""
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise RestoreError(f"{output} exists already. Name a new folder.")
    if not dataset.splits:
        raise RestoreError(f"{dataset.path} names no images. Add 'train:' and 'val:' folders.")
    images = {split: list(dict.fromkeys(sources)) for split, sources in dataset.all_images().items()}
    for place in (place for split in images for place in dataset.places(split)):
        if output.resolve().is_relative_to(place.resolve()):
            raise RestoreError(f"{output} is among the data set's images. Name a folder outside {place}.")
    with atomic_folder(output) as folder:
        jobs = []
        for split, sources in images.items():
            root = Path(os.path.commonpath([source.parent for source in sources]))
            mixed = with_raw and split == "train"
            for source in sources:
                # A second "images" in the path would send YOLO to the wrong labels folder.
                name = Path(*("images_" if part == "images" else part for part in source.relative_to(root).parts))
                target = folder / "images" / split / ("restored" if mixed else "") / name
                if target.suffix.lower() not in PHOTO_FORMATS:
                    target = target.with_name(f"{target.name}.png")
                jobs.append(Job(source, target, source.stat().st_size))
                copy_label(source, target)
                if mixed:
                    _copy(source, raw := folder / "images" / split / "raw" / name)
                    copy_label(source, raw)

        outputs = Outputs(with_neighbours(jobs), overwrite=False, skip_existing=False)
        if run_batch(PhotoTask(), outputs, lambda _: {}, restorer, mask, Running()):
            raise RestoreError(f"Some images of {dataset.path} failed, so no copy was written. Mend or remove them.")
        settings = {split: f"images/{split}" for split in images} | {"names": dataset.names}
        settings |= {key: dataset.settings[key] for key in _KEPT_SETTINGS if key in dataset.settings}
        (folder / "data.yaml").write_text(yaml.safe_dump(settings, sort_keys=False, allow_unicode=True), "utf-8")
        write_parameters(folder / PARAMETERS)


def copy_label(image: Path, target_image: Path) -> None:
    if label_path(image).exists():
        _copy(label_path(image), label_path(target_image))


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
