"""All the small work on a frame. Every step between the network and the pixels changes the small correction."""

from typing import TYPE_CHECKING, NamedTuple, cast

import cv2
import numpy as np

from uw_restore_core.frames import Array
from uw_restore_core.lock import Lock
from uw_restore_core.look import Look
from uw_restore_core.picture.black import Black
from uw_restore_core.picture.border_watch import BorderWatch
from uw_restore_core.picture.borders import find_borders
from uw_restore_core.picture.cells import GRID, LEVEL, to_cells
from uw_restore_core.picture.clarity import clarify, noise_left, restored_noise, sample_noise
from uw_restore_core.picture.continuity import Continuity
from uw_restore_core.picture.correction import Correction
from uw_restore_core.picture.extremes import keep_extremes
from uw_restore_core.picture.guards import guard
from uw_restore_core.picture.mask import Mask
from uw_restore_core.picture.outline import NO_BORDERS
from uw_restore_core.picture.steady import BlackSteadier, EvidenceSteadier, Steadier
from uw_restore_core.picture.view import View, view_of
from uw_restore_core.planes import Pixels

if TYPE_CHECKING:
    from uw_restore_core.backends.base import Backend

_MOST_EXPOSURE = 16.0


class Plan(NamedTuple):
    """All that the renderer needs to know of a frame."""

    look: Look
    view: View
    thumbnail: Array
    correction: Correction
    """Of the whole frame; of the thumbnail while it waits to be fitted with one matrix."""
    continues: bool
    """Whether the last frame's pixels show the same scene, a moment ago."""
    lock: Lock | None
    """What is applied, if it is a lock or one matrix. The user's last word is no part of it."""
    evidence: float
    """From 0, for a frame that the guards leave alone, to 1."""
    seconds: float
    """Since this camera's last frame."""
    black: Black | None = None


class Chain:
    """It remembers one camera's borders, noise and colour. A still gets a new one."""

    def __init__(self, backend: "Backend", mask: Mask | None = None) -> None:
        self._backend, self._mask = backend, mask
        self.model = backend.model
        self._borders, self._continuity = BorderWatch(), Continuity()
        self._evidence, self._black, self._steadier = EvidenceSteadier(), BlackSteadier(), Steadier()
        self._noise, self._noise_left = 0.0, 1.0
        self._last_clarity: float | None = None

    def plan(
        self, frame: Pixels, view: View, look: Look, timestamp: float | None, lock: Lock | None, one_matrix: bool
    ) -> Plan:
        """``view`` is this frame's from ``view()``."""
        size = GRID[0] if lock else self.model.working_size
        cells = to_cells(thumbnail := view.thumbnail(frame, size))
        step = self._continuity(cells, timestamp)
        if look.borders and self._borders(cast(Array, frame), step.cut) != view.borders:
            view = self.view(frame)
            self._continuity.remember(cells := to_cells(thumbnail := view.thumbnail(frame, size)))
        if lock:
            self._last_clarity = None
            return Plan(look, view, thumbnail, lock.correction(), step.pixels_continue, lock, 1.0, step.seconds)

        clarity = 0.0 if one_matrix else look.clarity  # It differs from place to place.
        # Colour also starts afresh after a lock, and after a change of clarity.
        colour_step = step._replace(continues=step.continues and clarity == self._last_clarity)
        self._last_clarity = clarity
        evidence = self._evidence(thumbnail, colour_step, look.smoothing)
        correction = evidence.allowed(self._unguarded(thumbnail))
        if clarity:
            left = self._noise_left if look.cleans and step.pixels_continue else 1.0
            noise = restored_noise(view.filled(sample_noise(view.cropped(frame))), correction, left)
            following = min(step.seconds / look.smoothing, 1) if colour_step.continues and look.smoothing else 1
            self._noise += (noise - self._noise) * following
            correction = clarify(thumbnail, correction, clarity, self._noise)
        correction = self._steadier(cells, correction, colour_step, look.smoothing)
        black = self._black(cells, colour_step, look.smoothing)
        if one_matrix:
            correction = correction.weakened(look.strength)
        else:
            correction = view.placed(keep_extremes(cells, correction, black).weakened(look.strength))
        return Plan(look, view, thumbnail, correction, step.pixels_continue, None, evidence.scene, step.seconds, black)

    def review(self, frame: Pixels, restored: Pixels, plan: Plan) -> None:
        """Learn how much noise the cleaner leaves, which is what limits the next frame's clarity."""
        self._noise_left = 1.0
        if plan.look.cleans and plan.look.clarity and not plan.lock:
            raw, rendered = (plan.view.filled(sample_noise(plan.view.cropped(each))) for each in (frame, restored))
            self._noise_left = noise_left(raw, rendered, plan.correction)

    def view(self, frame: Pixels) -> View:
        """With the borders that are known so far. It changes nothing, and refuses a mask that does not fit."""
        return view_of(frame.shape[1], frame.shape[0], self._borders.known(frame.shape), self._mask)

    def glance(self, frame: Pixels, look: Look) -> tuple[View, Array]:
        """A frame's view and thumbnail, apart from any other frame."""
        borders = find_borders(cast(Array, frame)) if look.borders else NO_BORDERS
        view = view_of(frame.shape[1], frame.shape[0], borders, self._mask)
        return view, view.thumbnail(frame, self.model.working_size)

    def estimate(self, thumbnail: Array) -> tuple[Correction, float]:
        """The model's correction of one frame, guarded, and the evidence for it."""
        return guard(thumbnail, self._unguarded(thumbnail))

    def _unguarded(self, thumbnail: Array) -> Correction:
        """A model that never learned darkness is shown the frame brightened.

        The darker it is, the further it is brought past the least light, to where the model saw most of its photos.
        """
        least = self.model.least_light
        if not least or (light := max(cv2.mean(thumbnail))) >= least:
            return self._backend.estimate(thumbnail)
        exposure = min((2 * least - light) / max(light, LEVEL), _MOST_EXPOSURE)
        return self._backend.estimate(np.minimum(thumbnail * np.float32(exposure), 1)).preceded_by(exposure)
