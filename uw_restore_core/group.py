"""Cameras that are restored together, instant by instant, with one correction fitted to all their views."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from numbers import Real
from typing import TypeVar

from uw_restore_core.errors import MaskError, RestoreError
from uw_restore_core.frame import Frame
from uw_restore_core.frames import Array
from uw_restore_core.lock import Lock, check_lock
from uw_restore_core.look import SETTINGS, Look
from uw_restore_core.picture.chain import Chain, Plan
from uw_restore_core.picture.last_word import adjusted
from uw_restore_core.picture.sharing import SharedMatrix
from uw_restore_core.picture.survey import fit_locks, lock_of
from uw_restore_core.picture.view import View
from uw_restore_core.planes import Pixels, check_pixels
from uw_restore_core.rendering.renderer import Renderer
from uw_restore_core.shrinking import check_max_height, shrunk

Item = TypeVar("Item")


class Group:
    """Get one from ``Restorer.group()``. Each camera keeps its own cleaner, mask, borders and flat field.

    Attributes:
        uniform: Apply one global colour matrix. Two or more cameras always get one.
        untouched: For each camera, whether its last frame's colours were left alone, as unlit or featureless.
        loading: Whether a frame of the last instant went uncleaned, because the cleaner was still being loaded.
        max_height: Taller frames are shrunk to it first. 0 is no limit.
    """

    def __init__(self, chains: Sequence[Chain], renderers: Sequence[Renderer], look: Look, max_height: int = 0) -> None:
        self._chains, self._renderers, self._look, self.max_height = chains, renderers, look, max_height
        self._shared = SharedMatrix()
        self._applied: list[Lock] = []
        self._worth_locking = self._locked = self.uniform = self.loading = False
        self.untouched = [False] * len(chains)

    def __len__(self) -> int:
        return len(self._chains)

    def __call__(self, frames: Sequence[Frame | None]) -> list[Frame | None]:
        """Restore the frames of one instant, in the cameras' order. None stands for a camera that has none."""
        given = {camera: frame for camera, frame in enumerate(self._one_each(frames, "frames")) if frame is not None}
        pixels = {camera: self._pixels(frame) for camera, frame in given.items()}
        views = {camera: self._view(camera, each) for camera, each in pixels.items()}
        locks, one_matrix = self.locks, self.uniform or self._locked or len(self) > 1
        plans = {
            camera: self._chains[camera].plan(
                pixels[camera], views[camera], self._look, frame.seconds, locks[camera], one_matrix
            )
            for camera, frame in given.items()
        }
        if plans and locks[0] is None:
            plans = self._with_one_matrix(plans) if one_matrix else self._each_alone(plans)
        restored = list(frames)
        for camera, plan in plans.items():
            restored[camera] = replace(given[camera], pixels=self._render(camera, pixels[camera], plan))
        self.loading = any(self._renderers[camera].loading for camera in plans)
        return restored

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
    def locks(self) -> list[Lock | None]:
        """What each camera of a locked group applies; all None while it waits.

        Setting them locks the group, unless all are None. A camera that is given None takes the first lock's matrix.
        """
        return list(self._applied) if self._locked and self._worth_locking else [None] * len(self)

    @locks.setter
    def locks(self, locks: Sequence[Lock | None]) -> None:
        given = [check_lock(lock) for lock in self._one_each(locks, "locks") if lock is not None]
        if given:
            self._applied = [lock or replace(given[0], flat_field=None) for lock in locks]
            self._shared = SharedMatrix()
        self._worth_locking = self._locked = bool(given)

    @property
    def matrix(self) -> Array | None:
        """The 3x4 matrix of the last instant, if one was applied. Under several locks, the first camera's."""
        return self._applied[0].matrix.copy() if self._applied else None

    @property
    def cleaning_seconds(self) -> float:
        """What removing noise and snow took of each camera's last frame, in all."""
        return sum(renderer.cleaning_seconds for renderer in self._renderers)

    @property
    def stage_seconds(self) -> list[dict[str, float]]:
        """For each camera, what each full-size stage of its last frame took."""
        return [renderer.stage_seconds for renderer in self._renderers]

    def fit_locks(self, frames: Sequence[Iterable[Pixels]]) -> list[Lock]:
        """From each camera's frames, one matrix for all and, with any clarity, each camera's own flat field."""
        return fit_locks(self._chains, self._one_each(frames, "frames"), self._look)

    def close(self) -> None:
        """Free the frames that the cleaners remember, without waiting for them to be collected."""
        for renderer in self._renderers:
            renderer.close()

    def _one_each(self, items: Sequence[Item], name: str) -> Sequence[Item]:
        if not isinstance(items, list | tuple) or len(items) != len(self):
            raise RestoreError(f"The {name} are not a list of {len(self)}. Give one entry for each camera.")
        return items

    def _pixels(self, frame: Frame) -> Pixels:
        if not isinstance(frame, Frame):
            raise RestoreError(f"A group was given a {type(frame).__name__}. Pass Frame(rgb, seconds), or None.")
        if not isinstance(frame.seconds, Real | None):
            raise RestoreError(f"timestamp is {frame.seconds!r}. Give a number of seconds, or None.")
        return shrunk(check_pixels(frame.pixels), self.max_height and check_max_height(self.max_height))

    def _view(self, camera: int, pixels: Pixels) -> View:
        try:
            return self._chains[camera].view(pixels)
        except MaskError as error:
            error.camera = camera
            raise

    def _each_alone(self, plans: dict[int, Plan]) -> dict[int, Plan]:
        self._applied, self._worth_locking = [], False
        return plans

    def _with_one_matrix(self, plans: dict[int, Plan]) -> dict[int, Plan]:
        lock = lock_of(self._chains[0].model, self._shared(plans))
        self._applied, evidence = [lock] * len(self), max(plan.evidence for plan in plans.values())
        self._worth_locking = evidence == 1
        shared = {"correction": lock.correction(), "lock": lock, "evidence": evidence}
        return {camera: plan._replace(**shared) for camera, plan in plans.items()}  # type: ignore[arg-type]

    def _render(self, camera: int, pixels: Pixels, plan: Plan) -> Pixels:
        look = plan.look
        self.untouched[camera] = not (plan.evidence or look.adjusts or (look.clarity and plan.lock is None))
        if look.adjusts:
            plan = plan._replace(correction=adjusted(plan.correction, look, pixels))
        restored = self._renderers[camera](pixels, plan)
        self._chains[camera].review(pixels, restored, plan)
        return restored
