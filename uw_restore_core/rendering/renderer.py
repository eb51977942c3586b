"""All the full-size work on a frame: clean it, correct it and roll it off, then pass borders and the mask through."""

import time
from collections.abc import Callable

from uw_restore_core.picture.chain import Plan
from uw_restore_core.planes import Pixels, Planes
from uw_restore_core.rendering import strips
from uw_restore_core.rendering.cleaning import Cleaning, CleaningStream
from uw_restore_core.rendering.grade import Grade
from uw_restore_core.rendering.highlights import leads_of_lights

REVISION = 3
"""Goes into each result's origin record. Raise it when the same settings give another picture."""


class Renderer:
    """One for each stream, since the cleaner remembers the frame before. The back end supplies the kernels.

    Attributes:
        stage_seconds: What each stage of the last frame took, in order.
        loading: Whether the last frame went uncleaned because the cleaner was not ready. Only a stream that is
            already running goes on without it: a first frame waits.
    """

    def __init__(
        self,
        correct: Callable[[Pixels, Grade], Pixels],
        start_cleaning: Callable[[int, int], Cleaning],
        cleaner_is_ready: Callable[[], bool] = lambda: True,
    ) -> None:
        self._correct, self._start_cleaning, self._cleaner_is_ready = correct, start_cleaning, cleaner_is_ready
        self._cleaned: CleaningStream | None = None
        self._kind: tuple[object, ...] | None = None
        self.stage_seconds: dict[str, float] = {}
        self.loading = False

    def __call__(self, frame: Pixels, plan: Plan) -> Pixels:
        is_running = bool(self.stage_seconds)
        self.loading = plan.look.cleans and is_running and self._cleaned is None and not self._cleaner_is_ready()
        self.stage_seconds = {}
        cleans = plan.look.cleans and not self.loading
        in_strips = cleans and not is_running and strips.is_too_large(frame)  # Video needs its whole past.
        cleaning = self._clean(frame, plan) if cleans and not in_strips else None
        if cleaning is None:
            self.close()
        self._stage_began = time.perf_counter()
        grade = Grade(plan.correction, leads_of_lights(plan.thumbnail))
        restored: Pixels
        if in_strips:
            restored = strips.clean_in_strips(frame[:, :], grade, plan.look, self._start_cleaning)
        else:
            restored = cleaning.correct(frame, grade, plan.look.denoise) if cleaning else self._correct(frame, grade)
        restored = plan.view.pass_through(frame, restored)
        self._end_stage("apply")
        return restored

    @property
    def cleaning_seconds(self) -> float:
        return sum(seconds for stage, seconds in self.stage_seconds.items() if stage != "apply")

    def close(self) -> None:
        """Forget the past, and free what held it."""
        cleaned, self._cleaned = self._cleaned, None
        if cleaned is not None:
            cleaned.cleaning.close()

    def _clean(self, frame: Pixels, plan: Plan) -> Cleaning:
        kind = frame.shape, frame.shares if isinstance(frame, Planes) else None
        if self._cleaned is None or kind != self._kind:
            self.close()
            self._cleaned, self._kind = CleaningStream(self._start_cleaning(frame.shape[1], frame.shape[0])), kind
        self._stage_began = time.perf_counter()
        self._cleaned(frame, plan.continues, plan.look.desnow, self._end_stage)
        return self._cleaned.cleaning

    def _end_stage(self, name: str) -> None:
        began, self._stage_began = self._stage_began, time.perf_counter()
        self.stage_seconds[name] = self._stage_began - began
