"""Compare a way of running a model with ONNX Runtime's FP32 on the CPU, at full size."""

import math
from typing import Protocol

import cv2
import numpy as np

from uw_restore_core.backends.model import Model
from uw_restore_core.backends.onnxruntime_cpu import CpuBackend
from uw_restore_core.frames import Array, shrink
from uw_restore_core.media.reef import render_scene
from uw_restore_core.picture.correction import Correction
from uw_restore_core.picture.guards import guard
from uw_restore_core.rendering.plain import apply_plain

REQUIRED_DB = 40.0


class Runner(Protocol):
    def estimate(self, thumbnail: Array) -> Correction: ...

    def apply(self, rgb: Array, correction: Correction) -> Array: ...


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


def psnr(ours: Array, theirs: Array) -> float:
    error = float(np.mean(np.square(ours.astype(np.float32) - theirs)))
    return 10 * math.log10(255**2 / error) if error else math.inf


def _compare(reference: CpuBackend, runner: Runner, rgb: Array) -> float:
    thumbnail = shrink(rgb, reference.model.working_size)
    correction = runner.estimate(thumbnail)
    if not correction.is_finite():
        return -math.inf
    ours, theirs = (guard(thumbnail, each)[0] for each in (correction, reference.estimate(thumbnail)))
    return psnr(runner.apply(rgb, ours), apply_plain(rgb, theirs))
