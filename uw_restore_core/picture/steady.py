"""Remove flicker by steadying the output's global colour and contrast. The local maps follow each frame."""

import math

import cv2
import numpy as np

from uw_restore_core.frames import Array
from uw_restore_core.picture.black import Black
from uw_restore_core.picture.cells import LEVEL, brightest
from uw_restore_core.picture.continuity import TIME_JUMP, Step
from uw_restore_core.picture.correction import Correction
from uw_restore_core.picture.guards import Evidence, evidence_in
from uw_restore_core.picture.passers import SLOWING, PasserWatch

_MOST_CONTRAST_CHANGE = 2.0
_FAINTEST_CONTRAST = 0.01
_SLOWING_FOR_GUARDS = 10
_AT_REST = [(1.0, 0.0) * 2] * 3


class EvidenceSteadier:
    """A fish in open water is evidence for a moment, so within one scene the guards yield slowly.

    They move faster as the light does, lest the end of a fade to black be lifted to grey.
    """

    def __init__(self) -> None:
        self._held: Evidence | None = None
        self._seconds = 0.0

    def __call__(self, thumbnail: Array, step: Step, smoothing: float) -> Evidence:
        held, self._seconds = self._held if step.continues and smoothing else None, self._seconds + step.seconds
        if held is not None and held.scene == held.colour == 1 and self._seconds < min(smoothing, TIME_JUMP) / 2:
            return held  # A plain scene needs no look at every frame.
        seen = evidence_in(thumbnail)
        if held is not None:
            share = min(self._seconds / (smoothing * _SLOWING_FOR_GUARDS), 1)
            dimmer, brighter = sorted((held.light + LEVEL, seen.light + LEVEL))
            most = share * (brighter / dimmer) ** 2
            scene, colour = (
                min(max(now, then - most), then + most) for now, then in zip(seen[:2], held[:2], strict=True)
            )
            seen = Evidence(scene, colour, held.light + share * (seen.light - held.light))
        self._held, self._seconds = seen, 0.0
        return seen


class BlackSteadier:
    """Black is judged against the brightest thing in view, so a pale fish would switch dim water to black and back."""

    def __init__(self) -> None:
        self._held: Black | None = None

    def __call__(self, cells: Array, step: Step, smoothing: float) -> Black:
        seen = Black.of(brightest(cells))
        if self._held is not None and step.continues and smoothing:
            seen = self._held.towards(seen, min(step.seconds / (smoothing * _SLOWING_FOR_GUARDS), 1))
        self._held = seen
        return seen


class Steadier:
    """It undoes each frame's change of mean and contrast, and then lets go of what it has undone.

    While something passes, only the rest of the scene is measured, and it lets go far more slowly.
    """

    def __init__(self) -> None:
        self._passers = PasserWatch()
        self._picture: Array | None = None
        self._rest: Array | None = None
        # Two low-pass stages in series: for the same delay they pass far less frame-to-frame jitter than one.
        # For each channel, each is a scale and a shift of the model's picture.
        self._stages = _AT_REST

    def __call__(self, cells: Array, correction: Correction, step: Step, smoothing: float) -> Correction:
        if not smoothing:
            self._picture = None
            return correction
        before, self._picture = self._picture, correction.preview(cells)
        if before is None or not step.continues:
            self._passers.start(cells)
            self._stages, self._rest = _AT_REST, None
            return correction
        rest_before, (passing, self._rest) = self._rest, self._passers(cells, step.seconds)
        # Clear in both frames, or each flake that has just left would count as a fall of the light.
        rest = self._rest if rest_before is None else cv2.bitwise_and(rest_before, rest_before, mask=self._rest)
        share = 1 - math.exp(-2 * step.seconds / (smoothing * SLOWING**passing))
        moments = (each.ravel().tolist() for one in (before, self._picture) for each in cv2.meanStdDev(one, mask=rest))
        self._stages = [_followed(share, *channel) for channel in zip(self._stages, *moments, strict=True)]
        _, _, scale, shift = np.array(self._stages).T
        return correction.followed_by(scale, shift)


def _followed(
    share: float,
    stages: tuple[float, float, float, float],
    old_mean: float,
    old_contrast: float,
    mean: float,
    contrast: float,
) -> tuple[float, float, float, float]:
    """One channel's stages, one frame on."""
    undoing = (old_contrast + _FAINTEST_CONTRAST) / (contrast + _FAINTEST_CONTRAST)
    wanted_scale, wanted_mean, followed = 1.0, mean, []
    for scale, shift in (stages[:2], stages[2:]):
        shown = scale * old_mean + shift
        scale = min(max(scale * undoing, 1 / _MOST_CONTRAST_CHANGE), _MOST_CONTRAST_CHANGE)
        wanted_scale, wanted_mean = scale + share * (wanted_scale - scale), shown + share * (wanted_mean - shown)
        followed += [wanted_scale, wanted_mean - wanted_scale * mean]
    return followed[0], followed[1], followed[2], followed[3]
