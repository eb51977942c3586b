"""Fine-tune a model to one's own water from unlabelled footage, with the frozen model as the anchor."""

import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np
import torch

from uw_restore_core import Restorer
from uw_restore_core.backends.model import load_model
from uw_restore_core.backends.terms import COMMERCIAL, NON_COMMERCIAL
from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array
from uw_restore_tools.preview.sheet import save_picture, save_sheet
from uw_restore_training.adapting.run import FRAME_SIZE, publish, run_folder
from uw_restore_training.data.augment import change_water, jitter_colour
from uw_restore_training.data.folders import squash, to_batch, to_pictures
from uw_restore_training.evaluation import metrics
from uw_restore_training.evaluation.reports import print_table, save_json
from uw_restore_training.loop import CHECKPOINT, train
from uw_restore_training.recipe import Recipe, load_recipe
from uw_restore_training.scorers import load_scorer

MIN_FRAMES = 10
_MAX_CANDIDATES, _MAX_TRAINING, _MAX_HELD_OUT = 1024, 200, 24
_BLOCKS = 10
_RECOLOURINGS = 3


def adapt_to_water(frames: Iterable[Array], start: str, output: Path, overrides: Sequence[str]) -> None:
    """Write the adapted model, and beside it the run and its report."""
    # The other ranker learned from UIEB, whose terms it must not bring into a model that may be free of them.
    scorer = "ranker" if load_model(start).terms == NON_COMMERCIAL else "open-ranker"
    recipe, folder = _recipe_from(start, [f"semi_uir.scorer={scorer}", *overrides]), run_folder(output)
    training, held_out = split_frames(sample_evenly(frames))
    before, data = Restorer(start, "onnxruntime"), _data_folder(folder, training)
    _write_training_data(training, before, data)
    trained = train(recipe, data, folder)
    assert trained is not None
    _report(held_out, before, Restorer(trained, "onnxruntime"), scorer, folder)
    publish(trained, output)


def sample_evenly(frames: Iterable[Array]) -> list[Array]:
    """Small copies of frames spread over footage of unknown length, in bounded memory."""
    kept: list[Array] = []
    stride = 1
    for index, frame in enumerate(frames):
        if index % stride == 0:
            kept.append(squash(frame, FRAME_SIZE))
        if len(kept) == _MAX_CANDIDATES:
            kept, stride = kept[::2], 2 * stride
    return kept


def split_frames(frames: list[Array]) -> tuple[list[Array], list[Array]]:
    """Varied frames to train on and to report on. Whole stretches are held out, since neighbours look alike."""
    if len(frames) < MIN_FRAMES:
        raise RestoreError(f"The footage has {len(frames)} frames. Give at least {MIN_FRAMES}, and better hundreds.")
    held = [index * _BLOCKS // len(frames) in (2, 7) for index in range(len(frames))]
    training, held_out = ([f for f, h in zip(frames, held, strict=True) if h == side] for side in (False, True))
    return pick_varied(training, _MAX_TRAINING), pick_varied(held_out, _MAX_HELD_OUT)


def pick_varied(frames: list[Array], count: int) -> list[Array]:
    """Take, again and again, the frame least like any taken so far."""
    looks = np.array([cv2.resize(frame, (8, 8), interpolation=cv2.INTER_AREA).ravel() for frame in frames], np.float32)
    picked: list[int] = []
    distance = np.full(len(frames), np.inf)
    while len(picked) < count and distance.max() > 0:
        picked.append(int(distance.argmax()))
        distance = np.minimum(distance, np.abs(looks - looks[picked[-1]]).mean(1))
    return [frames[index] for index in sorted(picked)]


def _recipe_from(start: str, overrides: Sequence[str]) -> Recipe:
    model = load_model(start)
    network = {
        "architecture": model.metadata.get("architecture"),
        "working_size": model.working_size,
        "map_size": model.map_size[0],
        "start_from": start,
    }
    # The user's own pictures narrow nobody's terms, so the result has those of the start.
    return load_recipe("adapt", overrides, network=network, terms=COMMERCIAL)


def _data_folder(folder: Path, frames: Sequence[Array]) -> Path:
    """Named after its frames, so that a rerun resumes and other footage is not mixed in."""
    data = folder / f"frames_{zlib.crc32(np.array(frames).tobytes()):08x}"
    if (folder / CHECKPOINT).exists() and not data.is_dir():
        raise RestoreError(f"{folder} holds a run on other footage. Remove it, or choose another --output.")
    return data


def _write_training_data(frames: list[Array], frozen: Restorer, folder: Path) -> None:
    """The frames, and the anchor: what the frozen model makes of them, as they are and in other colours of water."""
    torch.manual_seed(0)
    for index, frame in enumerate(frames):
        save_picture(frame, folder / "unlabeled" / f"{index:04}.png")
        recoloured = change_water(jitter_colour(to_batch([frame] * _RECOLOURINGS) / 255, 0.6), 1.0)
        for variant, picture in enumerate([frame, *to_pictures(recoloured)]):
            save_picture(picture, folder / "anchor/input" / f"{index:04}_{variant}.png")
            save_picture(frozen(picture), folder / "anchor/reference" / f"{index:04}_{variant}.png")


def _report(frames: list[Array], before: Restorer, after: Restorer, scorer: str, folder: Path) -> None:
    versions = {"raw": frames, "before": [before(f) for f in frames], "after": [after(f) for f in frames]}
    rows = {
        name: {
            "uiqm": float(np.mean([metrics.uiqm(picture) for picture in pictures])),
            "uciqe": float(np.mean([metrics.uciqe(picture) for picture in pictures])),
            "clipped_percent": 100 * float(np.mean(np.array(pictures).max(3) == 255)),
            "levels_from_before": float(np.abs(np.array(pictures, np.int16) - np.array(versions["before"])).mean()),
        }
        for name, pictures in versions.items()
    }
    ranker = load_scorer(scorer, torch.device("cpu"))
    rows = {name: {"ranker": float(ranker(to_batch(versions[name]) / 255).mean())} | rows[name] for name in rows}
    print_table(f"{len(frames)} frames that were not trained on", rows)
    save_json({"format_version": 1, "held_out_frames": len(frames), "scores": rows}, folder / "report.json")
    save_sheet([("raw, before, after", trio) for trio in zip(*versions.values(), strict=True)], folder / "report.jpg")
