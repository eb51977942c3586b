"""A frame's path through the core. Every step between the network and the pixels works on the small correction."""

from typing import NamedTuple

import cv2
import numpy as np

from uw_restore_core.backends.base import Backend
from uw_restore_core.frames import Array
from uw_restore_core.lock import Lock, apply_matrix
from uw_restore_core.picture.borders import BorderWatch
from uw_restore_core.picture.clarity import clarify, restored_noise, sample_noise
from uw_restore_core.picture.correction import Correction
from uw_restore_core.picture.guards import guard
from uw_restore_core.picture.mask import Mask
from uw_restore_core.picture.steady import Steadier
from uw_restore_core.picture.view import View, view_of

# The darker a frame, the further it is brought past the least light, to where the model saw most of its photos.
_OVERSHOOT, _MOST_EXPOSURE = 1.0, 16.0
_NOISE_FOLLOWING = 0.1


class Judged(NamedTuple):
    view: View
    thumbnail: Array
    correction: Correction
    """Of the thumbnail."""
    evidence: float
    """From 0, for a frame that the guards leave alone, to 1."""


class Chain:
    """It remembers one camera's borders, noise and colour. A still gets a new one."""

    def __init__(self, backend: Backend, mask: Mask | None = None) -> None:
        self._backend, self._mask = backend, mask
        self._borders, self._steadier = BorderWatch(), Steadier()
        self._noise = self._evidence = 0.0

    def look(self, rgb: Array) -> tuple[View, Array]:
        view = self._view(rgb)
        return view, view.thumbnail(rgb, self._backend.model.working_size)

    def judge(
        self, rgb: Array, strength: float, clarity: float, smoothing: float = 0.0, timestamp: float | None = None
    ) -> Judged:
        view, thumbnail = self.look(rgb)
        correction, evidence = self.estimate(thumbnail)
        if abs(evidence - self._evidence) > 0.5:
            self.start_afresh()  # Else a scene's colour would linger in the dark, and the dark's in the next scene.
        self._evidence = evidence
        self._steadier.advance(thumbnail, timestamp, smoothing)
        if clarity:
            noise = restored_noise(view.filled(sample_noise(view.borders.crop(rgb))), correction)
            self._noise += (noise - self._noise) * (_NOISE_FOLLOWING if self._steadier.continuing else 1)
            correction = clarify(thumbnail, correction, clarity, self._noise)
        correction = self._steadier.steady(thumbnail, correction)
        return Judged(view, thumbnail, correction.weakened(strength), evidence)

    def estimate(self, thumbnail: Array) -> tuple[Correction, float]:
        """The model's correction, guarded. A model that never learned darkness is shown the frame brightened."""
        least, light = self._backend.model.least_light, max(cv2.mean(thumbnail))
        if light >= least:
            return guard(thumbnail, self._backend.estimate(thumbnail))
        exposure = min((least + _OVERSHOOT * (least - light)) / max(light, 1e-6), _MOST_EXPOSURE)
        brightened = np.minimum(thumbnail * np.float32(exposure), 1)
        return guard(thumbnail, self._backend.estimate(brightened).preceded_by(exposure))

    def apply(self, rgb: Array, judged: Judged) -> Array:
        return judged.view.pass_through(rgb, self._backend.apply(rgb, judged.view.placed(judged.correction)))

    def apply_lock(self, rgb: Array, lock: Lock) -> Array:
        correction = lock.correction()
        restored = apply_matrix(rgb, lock.matrix) if correction is None else self._backend.apply(rgb, correction)
        return self._view(rgb).pass_through(rgb, restored)

    def start_afresh(self) -> None:
        self._steadier.reset()

    def _view(self, rgb: Array) -> View:
        return view_of(rgb.shape[1], rgb.shape[0], self._borders(rgb), self._mask)
