"""The close-up tests: what cleaning removes, and what it must leave. docs/evidence/cleaning.md says how."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from uw_restore_core import Lock, RestoreError, Restorer
from uw_restore_core.frames import Array
from uw_restore_tools.bench.denoisers import best_setting, through_ffmpeg
from uw_restore_tools.files.kinds import VIDEO
from uw_restore_tools.footage import iter_frames, recordings_in
from uw_restore_tools.preview.sheet import make_sheet, save_picture
from uw_restore_training.cleaning.camera import as_bytes, through_h264, through_jpeg
from uw_restore_training.evaluation.light import grey_levels
from uw_restore_training.evaluation.metrics import psnr

Clean = Callable[[Array, float, Array], Sequence[Array]]
"""Runs a new stream on frames, at full denoise and some desnow, and then applies a 3x4 matrix."""

_FRAMES, _SCORED = 16, 6
_HEIGHT, _WIDTH = 288, 512
_FADE, _GREY = 0.3, 110
_ROPE_WIDTHS, _ROPE_LEVELS, _BLACK_WATER = (2, 3, 4, 6), 14, (14, 24, 28)
_DISCS = ((30, (230, 230, 230)), (40, (20, 20, 20)), (20, (230, 200, 60)))
_UNCHANGED = np.eye(3, 4)


class Outcome(NamedTuple):
    scores: dict[str, float]
    crops: dict[str, Array]
    """The last cleaned frame of each case, at 100%."""


def not_cleaned(frames: Array, desnow: float, matrix: Array) -> list[Array]:
    return [as_bytes(cv2.transform(frame.astype(np.float32), matrix * [1, 1, 1, 255])) for frame in frames]


def by_cleaner(cleaner: str, backend: str) -> Clean:
    restorer = Restorer(backend=backend, denoise=1.0, cleaner=cleaner)

    def clean(frames: Array, desnow: float, matrix: Array) -> list[Array]:
        with closing(restorer.stream()) as stream:
            stream.desnow, stream.lock = desnow, Lock(matrix.astype(np.float32))
            return [stream(frame) for frame in frames]

    return clean


def by_filter(description: str) -> Clean:
    return lambda frames, desnow, matrix: not_cleaned(np.stack(through_ffmpeg(description, list(frames))), 0, matrix)


class CloseUpTests:
    def __init__(self, folder: Path) -> None:
        named = {path.stem: path for path in (*folder.glob("floor"), *recordings_in(folder, [VIDEO]))}
        if missing := [name for name in ("snow", "floor") if name not in named]:
            raise RestoreError(f"{folder} holds no footage named {missing[0]}. See docs/evidence/cleaning.md.")
        snow = _read(named.pop("snow"), step=2)
        self._flakes = np.stack([2 * np.maximum(_specks(frame) - 4, 0) for frame in _darkest_window(snow)])[..., None]
        self._floor = _read(named["floor"])
        self._clips = {name: _nearly_clean(_read(path)) for name, path in sorted(named.items())}

    def best_filter(self, name: str) -> str:
        """The setting of one of ffmpeg's filters that removes noise best."""
        return best_setting(name, list(self._floor))[1]

    def run(self, clean: Clean) -> Outcome:
        parts = [test(clean) for test in (self.noise, self.snow, self.harm, self.real_snow, self.ropes, self.ghosts)]
        scores = {name: score for part in parts for name, score in part.scores.items()}
        return Outcome(scores, {name: crop for part in parts for name, crop in part.crops.items()})

    def noise(self, clean: Clean) -> Outcome:
        outcome = Outcome({}, {})
        for camera in ("raw", "h264", "jpeg"):
            results = {name: clean(*_murky(clip, camera)) for name, clip in self._clips.items()}
            outcome.scores[f"noise_{camera}"] = _mean_psnr(results, self._clips)
            outcome.crops.update({f"noise_{camera}: {name}": frames[-1] for name, frames in results.items()})
        return outcome

    def snow(self, clean: Clean) -> Outcome:
        dimmed = {name: as_bytes((clip - clip.mean((0, 1, 2))) * 0.6 + 90) for name, clip in self._clips.items()}
        results = {name: clean(as_bytes(clip + self._flakes), 1, _UNCHANGED) for name, clip in dimmed.items()}
        return Outcome({"snow": _mean_psnr(results, dimmed)}, {f"snow: {name}": results[name][-1] for name in results})

    def harm(self, clean: Clean) -> Outcome:
        scores = {
            test: _mean_psnr({name: clean(clip, desnow, _UNCHANGED) for name, clip in self._clips.items()}, self._clips)
            for desnow, test in enumerate(("harm", "harm_with_desnow"))
        }
        return Outcome(scores, {})

    def real_snow(self, clean: Clean) -> Outcome:
        height, width = self._floor.shape[1:3]
        half = max(width // 12 * 2, _WIDTH // 2)
        frames = np.ascontiguousarray(self._floor[:10, : height // 2 * 2, width // 2 - half : width // 2 + half])
        last = clean(frames, 1, _UNCHANGED)[-1]
        before, after = _specks(frames[-1]), _specks(last)
        places = {"snow_left": (np.s_[: height * 13 // 108], 15), "animals_kept": (np.s_[height * 5 // 9 :], 40)}
        scores = {
            name: float((after[rows] > least).sum() / max((before[rows] > least).sum(), 1))
            for name, (rows, least) in places.items()
        }
        return Outcome(scores, {"real_snow: top": last[:_HEIGHT, :_WIDTH], "real_snow: foot": last[-_HEIGHT:, :_WIDTH]})

    def ropes(self, clean: Clean) -> Outcome:
        masks = np.zeros((_FRAMES, _HEIGHT, _WIDTH), np.uint8)
        for (step, mask), (number, width) in itertools.product(enumerate(masks), enumerate(_ROPE_WIDTHS)):
            left = 60 + 110 * number + step
            cv2.line(mask, (left, 90), (left + 25, 200), (255,), width, cv2.LINE_AA)
        last = clean(as_bytes(masks[..., None] / 255 * _ROPE_LEVELS + self._flakes + _BLACK_WATER), 1, _UNCHANGED)[-1]
        outer, inner = (cv2.dilate(masks[-1], np.ones((side, side), np.uint8)) for side in (17, 9))
        contrast = grey_levels(last)[masks[-1] == 255].mean() - grey_levels(last)[outer > inner].mean()
        return Outcome({"ropes": float(contrast) / _ROPE_LEVELS}, {"ropes: four of them": last})

    def ghosts(self, clean: Clean) -> Outcome:
        """The worst case, without and with desnow."""
        clips, cuts, patches = list(self._clips.values()), [], []
        for desnow, (number, clip) in itertools.product((0, 1), enumerate(clips)):
            other = clips[number - 1][:4, ::-1]  # Upside down, so that a single clip gives a cut too.
            cuts.append(psnr(clean(np.concatenate([other, clip[:1]]), desnow, _UNCHANGED)[-1], clip[0]))
            frames, (radius, colour) = clip[:8].copy(), _DISCS[number % len(_DISCS)]
            for step, frame in enumerate(frames):
                cv2.circle(frame, (20 + 50 * step, _HEIGHT // 2), radius, colour, cv2.FILLED)
            errors = np.abs(np.array(clean(frames, desnow, _UNCHANGED), np.float32) - frames).mean(3)
            patches += [float(cv2.blur(error, (16, 16)).max()) for error in errors[1:]]
        return Outcome({"after_a_cut": min(cuts), "behind_a_disc": max(patches)}, {})


def save_crops(outcomes: Mapping[str, Outcome], folder: Path) -> None:
    """A sheet for each test, with a row for each case and a column for each way of cleaning."""
    cases = next(iter(outcomes.values())).crops
    for test, group in itertools.groupby(cases, lambda case: case.partition(":")[0]):
        cells = [(f"{case}, {name}", [outcome.crops[case]]) for case in group for name, outcome in outcomes.items()]
        save_picture(make_sheet(cells, len(outcomes), (_WIDTH, _HEIGHT)), folder / f"{test}.png")


def _read(path: Path, step: int = 1) -> Array:
    frames = list(itertools.islice(iter_frames(path), 0, _FRAMES * step, step))
    height, width = frames[0].shape[:2]
    if len(frames) < _FRAMES or height < _HEIGHT or width < _WIDTH or len({frame.shape for frame in frames}) > 1:
        raise RestoreError(
            f"{path} is too short or too small. Give {_FRAMES * step} frames of one size, at least {_WIDTH}x{_HEIGHT}."
        )
    return np.stack(frames)


def _nearly_clean(frames: Array) -> Array:
    """Halved, as far as that leaves a whole window, and cut to it."""
    height, width = frames.shape[1:3]
    scale = max(0.5, _HEIGHT / height, _WIDTH / width)
    size = round(width * scale), round(height * scale)
    left, top = (size[0] - _WIDTH) // 2, (size[1] - _HEIGHT) // 2
    shrunk = (cv2.resize(frame, size, interpolation=cv2.INTER_AREA) for frame in frames)
    return np.stack([frame[top : top + _HEIGHT, left : left + _WIDTH] for frame in shrunk])


def _darkest_window(frames: Array) -> Array:
    """Where the snow has nothing but water behind it."""
    corners = itertools.product(range(0, frames.shape[1] - _HEIGHT + 1, 96), range(0, frames.shape[2] - _WIDTH + 1, 96))
    windows = (frames[:, top : top + _HEIGHT, left : left + _WIDTH] for top, left in corners)
    return min(windows, key=lambda window: float(window[0].mean()))


def _murky(clip: Array, camera: str) -> tuple[Array, float, Array]:
    """A ``Clean``'s arguments: the clip in murky water as that camera sends it, and the matrix that clears the murk."""
    mean, random = clip.mean((0, 1, 2)), np.random.default_rng(0)
    noise = 0.6 * random.normal(size=clip.shape) + 0.8 * random.normal(size=(*clip.shape[:3], 1))
    frames = as_bytes((clip - mean) * _FADE + _GREY + noise * (2 if camera == "jpeg" else 4))
    if camera == "jpeg":
        frames = through_jpeg(frames, 80)
    if camera == "h264":
        frames = through_h264(frames, {"qp": "22", "preset": "veryfast", "tune": "zerolatency"})
    return frames, 0, np.c_[np.eye(3) / _FADE, (mean - _GREY / _FADE) / 255]


def _mean_psnr(results: Mapping[str, Sequence[Array]], truths: Mapping[str, Array]) -> float:
    return float(np.mean([psnr(results[name][at], truths[name][at]) for name in truths for at in range(-_SCORED, 0)]))


def _specks(rgb: Array) -> Array:
    return cv2.morphologyEx(grey_levels(rgb), cv2.MORPH_TOPHAT, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (21, 21)))
