"""All the full-size work on a frame: clean it, correct it and roll it off, then pass borders and the mask through."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from uw_restore_core.picture.chain import Plan
from uw_restore_core.planes import Pixels, Planes
from uw_restore_core.rendering.cleaning import Cleaning, Tracker, bases_of
from uw_restore_core.rendering.grade import Grade
from uw_restore_core.rendering.highlights import leads_of_lights

REVISION = 2
"""Goes into each result's origin record. Raise it when the same settings give another picture."""


class Renderer:
    """One for each stream, since the cleaner remembers the frame before. The back end supplies the kernels.

    Attributes:
        stage_seconds: What each stage of the last frame took, in order.
    """

    def __init__(
        self, correct: Callable[[Pixels, Grade], Pixels], start_cleaning: Callable[[int, int], Cleaning]
    ) -> None:
        self._correct, self._start_cleaning = correct, start_cleaning
        self._cleaning: Cleaning | None = None
        self._kind: tuple[object, ...] | None = None
        self.stage_seconds: dict[str, float] = {}

    def __call__(self, frame: Pixels, plan: Plan) -> Pixels:
        self.stage_seconds = {}
        if plan.look.cleans:
            cleaning = self._clean(frame, plan)
        else:
            self.close()
        with self._stage("apply"):
            grade = Grade(plan.correction, leads_of_lights(plan.thumbnail))
            if plan.look.cleans:
                restored = cleaning.correct(frame, grade, plan.look.denoise)
            else:
                restored = self._correct(frame, grade)
            return plan.view.pass_through(frame, restored)

    @property
    def cleaning_seconds(self) -> float:
        return sum(seconds for stage, seconds in self.stage_seconds.items() if stage != "apply")

    def close(self) -> None:
        """Forget the past, and free what held it."""
        cleaning, self._cleaning = self._cleaning, None
        if cleaning is not None:
            cleaning.close()

    def _clean(self, frame: Pixels, plan: Plan) -> Cleaning:
        kind = frame.shape, frame.shares if isinstance(frame, Planes) else None
        if self._cleaning is None or kind != self._kind:
            self.close()
            self._cleaning = self._start_cleaning(frame.shape[1], frame.shape[0])
            self._track = Tracker(self._cleaning)
        cleaning, self._kind = self._cleaning, None  # A frame that fails half way leaves no past worth keeping.
        with self._stage("planes"):
            overview = cleaning.split(frame)
        with self._stage("flow"):
            flow = self._track(overview, plan.continues)
        with self._stage("warp"):
            cleaning.prepare(bases_of(overview), flow, plan.look.desnow)
        with self._stage("cleaner"):
            cleaning.run_body()
        with self._stage("blend"):
            cleaning.blend()
        self._kind = kind
        return cleaning

    @contextmanager
    def _stage(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.stage_seconds[name] = time.perf_counter() - start
