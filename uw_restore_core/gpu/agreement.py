"""Compare a way of running a model or a cleaner with ONNX Runtime's FP32 on the CPU, at full size."""

import functools
import math
from typing import Protocol

import cv2
import numpy as np

from uw_restore_core.backends.cleaner_file import Cleaner, open_body, run_body
from uw_restore_core.backends.model import Model
from uw_restore_core.backends.onnxruntime_cpu import CpuBackend
from uw_restore_core.frames import Array, shrink
from uw_restore_core.media.reef import render_scene
from uw_restore_core.picture.correction import IDENTITY_MATRIX, Correction
from uw_restore_core.picture.guards import guard
from uw_restore_core.planes import Pixels
from uw_restore_core.rendering import plain
from uw_restore_core.rendering.cleaning import Cleaning, bases_of
from uw_restore_core.rendering.flow import FlowFinder
from uw_restore_core.rendering.grade import Grade
from uw_restore_core.rendering.noise import NoiseMeter
from uw_restore_core.rendering.plain_bounds import allowance
from uw_restore_core.rendering.plain_cleaning import PlainCleaning

REQUIRED_DB = 40.0
CLEANING_TRIAL_SIZE = (250, 150)
# Restoring stretches whatever a cleaner gets wrong, so its errors are judged this much larger.
_STRETCH = 3


class Runner(Protocol):
    def estimate(self, thumbnail: Array) -> Correction: ...

    def correct(self, frame: Pixels, grade: Grade) -> Pixels: ...


def trial_frames(width: int = 641, height: int = 481) -> dict[str, Array]:
    """Ordinary scenes, and the extremes at which FP16 overflows or divides by nothing."""
    scene = render_scene(width, height)
    lamp = np.zeros_like(scene)
    cv2.circle(lamp, (width // 3, height // 2), height // 20, (255, 255, 255), cv2.FILLED)
    return {
        "reef": scene,
        "dim reef": scene // 4,
        "dark reef": scene // 12,
        "reef between bars": cv2.copyMakeBorder(scene[:, 80:-80], 0, 0, 80, 80, cv2.BORDER_CONSTANT),
        "reef without red": scene * np.array([0, 1, 1], np.uint8),
        "overexposed reef": cv2.convertScaleAbs(scene, alpha=3),
        "lamp in the dark": lamp,
        "black": np.zeros_like(scene),
        "white": np.full_like(scene, 255),
    }


def measure_agreement(model: Model, runner: Runner) -> dict[str, float]:
    """PSNR in dB on each trial frame; minus infinity where the correction is not finite."""
    reference = CpuBackend(model)
    return {name: _compare(reference, runner, rgb) for name, rgb in trial_frames().items()}


def measure_cleaning(cleaner: Cleaner, cleaning: Cleaning) -> dict[str, float]:
    """Likewise on the last of three moving, noisy and snowy frames. ``cleaning`` is for the trial's size."""
    reference = PlainCleaning(cleaner, functools.partial(run_body, open_body(cleaner)))
    random, scenes = np.random.default_rng(0), trial_frames(*CLEANING_TRIAL_SIZE)
    return {name: _compare_cleaning(reference, cleaning, scene, random) for name, scene in scenes.items()}


def psnr(ours: Array, theirs: Array) -> float:
    error = float(np.mean(np.square(ours.astype(np.float32) - theirs)))
    return 10 * math.log10(255**2 / error) if error else math.inf


def _compare(reference: CpuBackend, runner: Runner, rgb: Array) -> float:
    thumbnail = shrink(rgb, reference.model.working_size)
    correction = runner.estimate(thumbnail)
    if not correction.is_finite():
        return -math.inf
    ours, theirs = (guard(thumbnail, each)[0] for each in (correction, reference.estimate(thumbnail)))
    return psnr(np.asarray(runner.correct(rgb, Grade(ours))), np.asarray(plain.correct(rgb, Grade(theirs))))


def _compare_cleaning(reference: Cleaning, cleaning: Cleaning, scene: Array, random: np.random.Generator) -> float:
    """Both follow one flow, since in plain water mere rounding decides it. What it is found from is compared too."""
    both, find_flow, meter, flow, scores = (cleaning, reference), FlowFinder(), NoiseMeter(), None, []

    def compare(offsets: Array) -> Array:
        moments = [each.compare(offsets) for each in both]
        scores.append(psnr(*(np.sign(each) * np.sqrt(np.abs(each)) for each in moments)))
        return moments[1]

    for step in range(3):
        flakes = cv2.blur(900.0 * (random.random(scene.shape[:2]) < 0.002), (3, 3))[..., None]
        noisy = np.roll(scene, 3 * step, axis=1) + flakes + random.normal(0, 4, scene.shape)
        frame = noisy.clip(0, 255).astype(np.uint8).astype(np.uint16) * 257
        overviews = [each.split(frame) for each in both]
        if step:
            scores.append(psnr(*overviews))
            flow = find_flow(overviews[1][3:], flow, compare)
        pairs = zip(both, overviews, strict=True)
        tiles = [each.prepare(bases_of(overview), flow, light=1.01, desnow=1.0) for each, overview in pairs]
        noise = meter(tiles[1], overviews[1][0], has_past=step > 0)
        for each in both:
            each.run_body(lambda: None)
            level, flakes = each.blend(noise[0])
            each.bound(allowance(level, flakes, *noise))
        scores.append(psnr(*tiles))
    grade = Grade(Correction.from_matrix(IDENTITY_MATRIX))
    pictures = (np.asarray(each.correct(frame, grade, denoise=1.0)) * (_STRETCH / 257) for each in both)
    return float(np.min([*scores, psnr(*pictures)]))
