"""Restoration with memory: one stream for each camera or clip."""

from typing import Any, TypeVar, cast

from uw_restore_core.frame import Frame
from uw_restore_core.frames import Array
from uw_restore_core.group import Group
from uw_restore_core.lock import Lock
from uw_restore_core.look import SETTINGS, Look
from uw_restore_core.picture.chain import Chain
from uw_restore_core.planes import Planes
from uw_restore_core.rendering.renderer import Renderer

AnyFrame = TypeVar("AnyFrame", Array, Planes)
_OF_THE_GROUP = ("look", "locked", "uniform", "max_height", "loading")


class Stream:
    """Restores consecutive frames without flicker. Get one from ``Restorer.stream()``.

    Each field of its ``look`` is also an attribute, and the live ones can be set between frames.
    ``look``, ``locked``, ``uniform`` and ``max_height`` are its group's.

    Attributes:
        group: The group of one that does the work.
    """

    def __init__(self, chain: Chain, renderer: Renderer, look: Look, max_height: int = 0) -> None:
        self.group = Group([chain], [renderer], look, max_height)

    def __call__(self, rgb: AnyFrame, timestamp: float | None = None) -> AnyFrame:
        """Restore the next frame. ``timestamp`` is in seconds; without one, 30 frames a second are assumed."""
        return cast(AnyFrame, cast(Frame, self.group([Frame(rgb, timestamp)])[0]).pixels)

    @property
    def lock(self) -> Lock | None:
        """What a locked stream applies; None while it waits. Setting one locks the stream, and None unlocks it."""
        return self.group.locks[0]

    @lock.setter
    def lock(self, lock: Lock | None) -> None:
        self.group.locks = [lock]

    @property
    def untouched(self) -> bool:
        """Whether the last frame's colours were left alone, as unlit or featureless."""
        return self.group.untouched[0]

    @property
    def matrix(self) -> Array | None:
        """The 3x4 matrix applied to the last frame, if the stream was uniform or locked."""
        return self.group.matrix

    @property
    def stage_seconds(self) -> dict[str, float]:
        return self.group.stage_seconds[0]

    def close(self) -> None:
        self.group.close()

    def __getattr__(self, name: str) -> Any:
        if name in SETTINGS:
            return getattr(self.group.look, name)
        if name in _OF_THE_GROUP:
            return getattr(self.group, name)
        raise AttributeError(f"A stream has no attribute {name!r}.")

    def __setattr__(self, name: str, value: Any) -> None:
        if name in SETTINGS:
            self.group.look = self.group.look.changed(**{name: value})
        elif name in _OF_THE_GROUP:
            setattr(self.group, name, value)
        else:
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *SETTINGS, *_OF_THE_GROUP]
