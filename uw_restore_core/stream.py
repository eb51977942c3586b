"""Restoration with memory: one stream for each camera or clip."""

from numbers import Real
from typing import Any, TypeVar, cast

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array, check_frame
from uw_restore_core.lock import Lock, check_lock
from uw_restore_core.look import SETTINGS, Look
from uw_restore_core.picture.chain import Chain
from uw_restore_core.planes import Planes
from uw_restore_core.rendering.renderer import Renderer

AnyFrame = TypeVar("AnyFrame", Array, Planes)


class Stream:
    """Restores consecutive frames without flicker. Get one from ``Restorer.stream()``.

    Each field of its ``look`` is also an attribute, and the live ones can be set between frames.

    Attributes:
        uniform: Apply one global colour matrix, so that another camera can be given the same colours.
        untouched: Whether the guards left the last frame's colours alone, as unlit or featureless.
    """

    def __init__(self, chain: Chain, renderer: Renderer, look: Look) -> None:
        self._chain, self._renderer, self._look = chain, renderer, look
        self._applied: Lock | None = None
        self._worth_locking = self._locked = False
        self.uniform = self.untouched = False

    def __call__(self, rgb: AnyFrame, timestamp: float | None = None) -> AnyFrame:
        """Restore the next frame. ``timestamp`` is in seconds; without one, 30 frames a second are assumed."""
        frame = rgb.checked() if isinstance(rgb, Planes) else check_frame(rgb)
        if not isinstance(timestamp, Real | None):
            raise RestoreError(f"timestamp is {timestamp!r}. Give a number of seconds, or None.")
        plan = self._chain.plan(frame, self._look, timestamp, self.lock, one_matrix=self.uniform or self._locked)
        self._applied, self._worth_locking = plan.lock, plan.lock is not None and plan.evidence == 1
        self.untouched = not plan.evidence and (plan.lock is not None or not plan.look.clarity)
        restored = self._renderer(frame, plan)
        self._chain.review(frame, restored, plan)
        return cast(AnyFrame, restored)

    @property
    def look(self) -> Look:
        return self._look

    @look.setter
    def look(self, look: Look) -> None:
        if not isinstance(look, Look):
            raise RestoreError(f"The look is a {type(look).__name__}. Use stream.look.changed(name=value).")
        for name, setting in SETTINGS.items():
            if not setting.live and getattr(look, name) != getattr(self._look, name):
                raise RestoreError(f"{name} cannot change while a stream runs. Give it to a new Restorer.")
        self._look = look

    @property
    def locked(self) -> bool:
        """Keep applying the present global matrix, or that of the next frame worth locking on, whatever the scene."""
        return self._locked

    @locked.setter
    def locked(self, locked: bool) -> None:
        if self._locked and not locked:
            self._worth_locking = False
        self._locked = bool(locked)

    @property
    def lock(self) -> Lock | None:
        """What a locked stream applies; None while it waits. Setting one locks the stream, and None unlocks it."""
        return self._applied if self._locked and self._worth_locking else None

    @lock.setter
    def lock(self, lock: Lock | None) -> None:
        if lock is not None:
            self._applied, self._worth_locking = check_lock(lock), True
        self.locked = lock is not None

    @property
    def matrix(self) -> Array | None:
        """The 3x4 matrix applied to the last frame, if the stream was uniform or locked."""
        return None if self._applied is None else self._applied.matrix.copy()

    @property
    def cleaning_seconds(self) -> float:
        """What removing noise and snow took of the last frame's time."""
        return self._renderer.cleaning_seconds

    def close(self) -> None:
        """Free the frames that the stream remembers, without waiting for it to be collected."""
        self._renderer.close()

    def __getattr__(self, name: str) -> Any:
        if name not in SETTINGS:
            raise AttributeError(f"A stream has no attribute {name!r}.")
        return getattr(self._look, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in SETTINGS:
            self.look = self._look.changed(**{name: value})
        else:
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *SETTINGS]
