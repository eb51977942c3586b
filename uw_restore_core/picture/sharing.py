"""One matrix for the views of a group. A camera that misses instants, leaves or rejoins makes no step in the colour."""

from collections.abc import Mapping
from dataclasses import dataclass

from uw_restore_core.frames import Array
from uw_restore_core.picture.chain import Plan
from uw_restore_core.picture.continuity import TIME_JUMP
from uw_restore_core.picture.fitting import MatrixFit


@dataclass
class _LastView:
    fit: MatrixFit
    share: float
    age: float = 0.0


class SharedMatrix:
    """A view counts in full for as long as a stream would wait for the next. It fades out, and in, over as long."""

    def __init__(self) -> None:
        self._views: dict[int, _LastView] = {}

    def __call__(self, plans: Mapping[int, Plan]) -> Array:
        fade = min(max(min(plan.seconds for plan in plans.values()), 0) / TIME_JUMP, 1)
        # After a cut there is no colour to hold on to, and what the absent cameras last saw is gone too.
        settled = any(plan.continues and camera in self._views for camera, plan in plans.items())
        if not settled and self._views.keys() & plans.keys():
            self._views.clear()
        for view in self._views.values():
            view.age += fade
        for camera, plan in plans.items():
            share = self._views[camera].share if camera in self._views else 0.0
            fit = MatrixFit().add(plan.thumbnail, plan.correction, plan.evidence, plan.black)
            self._views[camera] = _LastView(fit, min(share + fade, 1) if settled and plan.look.smoothing else 1.0)
        whole = MatrixFit()
        for camera, view in list(self._views.items()):
            if view.age > 1:
                view.share -= fade
            if view.share > 0:
                whole.include(view.fit, view.share**2)  # Even a small share of a new view moves a fit far.
            else:
                del self._views[camera]
        return whole.solve()
