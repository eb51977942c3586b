"""One sheet to choose a model and settings from: a few frames of a dive, raw beside each useful choice."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from uw_restore_core.atomic import Snapshot, atomic_path, snapshot
from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array
from uw_restore_core.look import SETTINGS, Look
from uw_restore_core.media.sample_depth import to_8_bits
from uw_restore_core.restorer import Restorer
from uw_restore_tools.batches.origin import Origin, read_origin
from uw_restore_tools.footage import Glimpse, Shot
from uw_restore_tools.photos.photo import Photo
from uw_restore_tools.photos.writer import write_photo
from uw_restore_tools.preview.sheet import Example, cell, make_sheet

PLACES = 4
RUN = 6  # frames at each, of which the last is shown: the cleaner draws on those before

_WIDTH, _CROP_HEIGHT, _TALLEST = 400, 280, 480
_COLOUR_TRIALS = ({"strength": 0.6}, {"clarity": 1.0})
_CLEANING = {"denoise": 1.0, "desnow": 1.0}
_CROP_TRIALS = ({"denoise": 1.0}, {"desnow": 1.0}, _CLEANING, {"clarity": 1.0, **_CLEANING})
_CROP_STEP = 8
_SETTINGS = {"preview": True}  # in a sheet's origin
_MARK = (255, 255, 0)


class _Choice(NamedTuple):
    model: str
    look: Look


def make_preview(glimpses: Iterable[Glimpse], restorers: Mapping[str, Restorer], flags: Sequence[str]) -> Array:
    """Whole frames to choose the colours by, and below them crops at 100% to choose the cleaning by.

    Args:
        restorers: By what follows ``--model``. The first, with its look, is what each choice differs from.
        flags: What else each label needs to give that picture.
    """
    model, look = next((name, restorer.look) for name, restorer in restorers.items())
    colours = [_Choice(name, look) for name in restorers]
    colours += [_Choice(model, _trying(look, trial)) for trial in _COLOUR_TRIALS]
    cleanings = [colours[0], *(_Choice(model, _trying(look, trial)) for trial in _CROP_TRIALS)]
    without_and_with = colours[0], _Choice(model, _trying(look, _CLEANING))
    wholes: list[Example] = []
    crops: list[Example] = []
    size = None
    for place, frames in glimpses:
        raw = to_8_bits(frames[-1].upright())
        size = size or (_WIDTH, min(max(round(_WIDTH * raw.shape[0] / raw.shape[1]), _WIDTH // 4), _TALLEST))
        pair = {choice: _restored(frames, restorers[model], choice.look) for choice in without_and_with}
        rows, columns = _where_cleaning_matters(*pair.values())
        wholes.append((f"raw: {place}".strip(": "), [cell(_marked(raw, rows, columns), size)]))
        crops.append((f"raw at 100%: {place}".strip(": "), [_padded(raw[rows, columns])]))
        for choice in colours + cleanings[1:]:  # One at a time, as a photo can take hundreds of megabytes.
            shown = pair[choice] if choice in pair else _restored(frames, restorers[choice.model], choice.look)
            if choice in colours:
                wholes.append((_label(choice, flags), [cell(shown, size)]))
            if choice in cleanings:
                crops.append((_label(choice, flags), [_padded(shown[rows, columns])]))
    if size is None:
        raise RestoreError("No frame can be read. Pass a video, a bag or photos that open in other programs.")
    blocks = make_sheet(wholes, 1 + len(colours), size), make_sheet(crops, 1 + len(cleanings), (_WIDTH, _CROP_HEIGHT))
    width = max(block.shape[1] for block in blocks)
    return np.vstack([np.pad(block, [(0, 20), (0, width - block.shape[1]), (0, 0)]) for block in blocks])


def claim_output(inputs: Sequence[Path], output: Path, overwrite: bool) -> Snapshot:
    """What the sheet may replace. Within an input folder, that is only an earlier sheet."""
    if output.suffix.lower() != ".png" or output.is_dir():
        raise RestoreError(f"The sheet cannot be saved as {output}. Name a .png file, which keeps the crops exact.")
    if not (found := snapshot(output)):
        return found
    is_sheet = (origin := read_origin(output)) is not None and origin.settings == _SETTINGS
    for path in inputs:
        is_within = any(path.resolve() in place.resolve().parents for place in (output, output.parent / "_"))
        if (path.exists() and path.samefile(output)) or (is_within and not is_sheet):
            raise RestoreError(f"Writing {output} would change an input, which is never done. Name another output.")
    if not overwrite:
        raise RestoreError(f"{output} exists already. Name a new output, or pass --overwrite to replace it.")
    return found


def write_preview(sheet: Array, source: Path, output: Path, only_over: Snapshot) -> None:
    with atomic_path(output, only_over) as temporary:
        write_photo(Photo(sheet), temporary, Origin.of(source, _SETTINGS).text())


def _trying(look: Look, trial: Mapping[str, float]) -> Look:
    """A setting that the user has changed is tried at its default instead."""
    changed = {name: SETTINGS[name].default for name in trial if getattr(look, name) != SETTINGS[name].default}
    return look.changed(**{**trial, **changed})


def _label(choice: _Choice, flags: Sequence[str]) -> str:
    words = ["--model", choice.model]
    for name, value in asdict(choice.look).items():
        flag = name.replace("_", "-")
        if value == SETTINGS[name].default:
            continue
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        else:
            words += [f"--{flag}", f"{value:.15g}" if isinstance(value, float) else value]
    return shlex.join([*words, *flags])


def _restored(frames: list[Shot], restorer: Restorer, look: Look) -> Array:
    with closing(restorer.stream()) as stream:
        stream.look = look
        for frame in frames if look.cleans else frames[-1:]:
            restored = stream(frame.rgb, frame.seconds)
    return to_8_bits(frame.upright(restored))


def _where_cleaning_matters(before: Array, after: Array) -> tuple[slice, slice]:
    """Where it changes much and there is also detail, so that both its gain and its cost can be seen."""
    height, width = before.shape[:2]
    grid = max(width // _CROP_STEP, 1), max(height // _CROP_STEP, 1)
    window = min(_WIDTH // _CROP_STEP, grid[0]), min(_CROP_HEIGHT // _CROP_STEP, grid[1])

    def coarse(rgb: Array) -> Array:
        return cv2.resize(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32), grid, interpolation=cv2.INTER_AREA)

    def in_windows(levels: Array) -> Array:
        return cv2.blur(levels, window, anchor=(0, 0))[: grid[1] - window[1] + 1, : grid[0] - window[0] + 1]

    change = in_windows(coarse(cv2.absdiff(before, after)))
    detail = in_windows(np.sqrt(np.abs(cv2.Laplacian(coarse(after), cv2.CV_32F))))
    score = (change + 0.01) * detail
    top, left = (int(index) * _CROP_STEP for index in np.unravel_index(score.argmax(), score.shape))
    return slice(top, top + _CROP_HEIGHT), slice(left, left + _WIDTH)


def _marked(rgb: Array, rows: slice, columns: slice) -> Array:
    thickness = max(rgb.shape[1] // _WIDTH, 1)
    return cv2.rectangle(rgb.copy(), (columns.start, rows.start), (columns.stop, rows.stop), _MARK, thickness)


def _padded(crop: Array) -> Array:
    """To the size of its cell, so that it is not scaled."""
    return np.pad(crop, [(0, _CROP_HEIGHT - crop.shape[0]), (0, _WIDTH - crop.shape[1]), (0, 0)])
