"""All the full-size work on a frame."""

from collections.abc import Callable

from uw_restore_core.frames import Array
from uw_restore_core.picture.chain import Plan
from uw_restore_core.picture.correction import Correction

REVISION = 1
"""Goes into each result's origin record. Raise it when the same settings give another picture."""


class Renderer:
    """One for each stream."""

    def __init__(self, apply: Callable[[Array, Correction], Array]) -> None:
        self._apply = apply
        self.cleaning_seconds = 0.0

    def __call__(self, frame: Array, plan: Plan) -> Array:
        return plan.view.pass_through(frame, self._apply(frame, plan.correction))

    def close(self) -> None:
        """Nothing is remembered."""
