"""The one live loop, which the node and the relay both run, for one camera or for a group.

`receive` runs on the caller's thread, `_decode` on a thread for each camera, and `pixels`, `restore` and `deliver` on
the back end's. A group has one more, which takes its matched instants. While frames pass raw, the thread that has an
instant calls `pixels` and `deliver` itself. Every packet is decoded. After that an instant that has to wait gives way
to a newer one, so delay cannot build up.
"""

import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace

import numpy as np

from uw_restore_core.errors import MaskError
from uw_restore_core.frame import Frame
from uw_restore_core.frames import Array
from uw_restore_core.group import Group
from uw_restore_core.live.controls import Controls
from uw_restore_core.live.feed import Feed, Original, Result
from uw_restore_core.live.health import Condition, Level
from uw_restore_core.live.instants import Instant, Instants, RateLimit, cameras_in, gives_way
from uw_restore_core.live.overload import Overload
from uw_restore_core.live.source import Arrival
from uw_restore_core.live.supervisor import Supervisor
from uw_restore_core.lock import Lock
from uw_restore_core.picture.correction import IDENTITY_MATRIX
from uw_restore_core.picture.mask import Mask
from uw_restore_core.restorer import Restorer

_STUCK_SECONDS, _STUCK_RATIO = 2.0, 10
_FIRST_FRAME_SECONDS = 120.0  # A GPU may compile kernels for the first frame of a kind, which is no hang.

Originals = dict[int, tuple[Arrival, Original]]
"""By camera."""


@dataclass(frozen=True)
class Setup:
    """What is fixed while the loop runs."""

    model: str = "auto"
    backend: str = "auto"
    mask: str | os.PathLike[str] | None = None
    uniform: bool = False
    """Apply one global matrix, which other cameras can share."""
    borrow: Callable[[Arrival], Array | None] | None = None
    """Gives another camera's matrix for a frame, to apply in place of our own."""
    partner_masks: tuple[str | None, ...] = ()
    """One for each camera after the first."""
    max_height: int = 0
    """Taller frames are shrunk to it, raw ones too, so that the output keeps one size."""


class LiveLoop:
    """Restores the newest instant. The controls and the locks are kept here, so they outlive any camera or back end.

    Args:
        locks: One for each camera. They are applied from the start, while the controls say locked.
    """

    def __init__(
        self, feeds: Sequence[Feed], setup: Setup, controls: Controls, locks: Sequence[Lock | None] = ()
    ) -> None:
        self.description = {"model": setup.model, "backend": setup.backend, "backend_reason": "loading"}
        self.supervisor: Supervisor[Instant, Originals, dict[int, Result]] = Supervisor(self)
        self.feeds, self.rate_limit = feeds, RateLimit()
        self._setup, self._controls = setup, controls
        self._no_locks: list[Lock | None] = [None] * len(feeds)
        self._locks, self._locks_are_new = list(locks) or self._no_locks, True
        self._steering = threading.Lock()
        self._instants = Instants(len(feeds), self._admits, self.skip) if len(feeds) > 1 else None
        self._threads = [
            threading.Thread(target=self._decode, args=(camera,), name="decode", daemon=True)
            for camera in range(len(feeds))
        ]
        if self._instants:
            self._threads.append(threading.Thread(target=self._match, name="match", daemon=True))
        self._group: Group | None = None
        self._is_first_frame = self._awaiting_lock = False
        self._overload, self._delivery_seconds = Overload(), 0.0
        self._jobs: dict[object, float] = {}
        self._kinds_restored: dict[int, object] = {}
        self._durations: deque[float] = deque(maxlen=8)

    @property
    def controls(self) -> Controls:
        return self._controls

    @controls.setter
    def controls(self, controls: Controls) -> None:
        with self._steering:
            # A group's last matrix may be from before a bypass or an idle hour, so a new lock takes the next frame's.
            self._locks_are_new |= controls.locked and not self._controls.locked
            self._controls = controls
            if not controls.locked:  # The group must hear of it, even if it is locked again before the next frame.
                self._locks, self._locks_are_new = self._no_locks, True

    @property
    def locks(self) -> list[Lock | None]:
        """Each camera's; all None while unlocked, or waiting for a frame to lock on. Setting them locks the loop."""
        return list(self._locks)

    @locks.setter
    def locks(self, locks: Sequence[Lock | None]) -> None:
        with self._steering:
            self._locks, self._locks_are_new = list(locks), True
            self._controls = replace(self._controls, locked=any(locks))

    @property
    def silent(self) -> list[int]:
        """The cameras that the others are going on without."""
        return self._instants.silent if self._instants else []

    @property
    def loading(self) -> bool:
        """Whether a model, a cleaner or an engine is being made ready, which may take minutes."""
        group = self._group
        if group is None or group.loading:
            return True
        return self._is_first_frame and 0 < self.busy_seconds < _FIRST_FRAME_SECONDS

    @property
    def busy_seconds(self) -> float:
        """The longest that any thread has been on its present frame. It is 0 for an idle loop."""
        began = min(self._jobs.copy().values(), default=None)
        return 0.0 if began is None else time.monotonic() - began

    @property
    def stuck(self) -> bool:
        """Whether a frame is taking far longer than the last few did. A machine that is merely slow is not stuck."""
        return self.busy_seconds > max(_STUCK_SECONDS, _STUCK_RATIO * max(self._durations.copy(), default=0))

    def start(self) -> None:
        self.supervisor.start()
        for thread in self._threads:
            thread.start()

    def receive(self, frame: Arrival, camera: int = 0) -> None:
        feed = self.feeds[camera]
        feed.health.received()
        feed.received.put(frame, alone=self._instants is None and feed.source.stands_alone(frame))

    def finish(self) -> None:
        """Take no more frames, and return once the last has been shown."""
        self._end_threads(None)
        self.supervisor.wait_until_idle()

    def stop(self, timeout: float) -> bool:
        """Whether every thread ended in time. An engine build cannot be interrupted."""
        self._end_threads(timeout)
        return self.supervisor.stop(timeout) and not any(thread.is_alive() for thread in self._threads)

    def _end_threads(self, timeout: float | None) -> None:
        for feed in self.feeds:
            feed.received.close()
        if self._instants:
            self._instants.close()
        for thread in self._threads:
            thread.join(timeout)

    def _decode(self, camera: int) -> None:
        feed = self.feeds[camera]
        for received, after_gap in feed.received:
            with self.at_work():
                for frame in feed.decoded(received, after_gap):
                    if self._instants:
                        self._instants.add(camera, frame)
                    elif self._admits([frame]):
                        self.supervisor.submit([frame], self._controls.bypass)

    def _match(self) -> None:
        for instant in self._instants or ():
            with self.at_work():
                self.supervisor.submit(instant, self._controls.bypass)

    def _admits(self, instant: Instant) -> bool:
        admitted = self.rate_limit.admits(instant)
        for camera in () if admitted else cameras_in(instant):
            self.feeds[camera].health.count("frames_over_rate")
        return admitted

    # The supervisor's steps.

    gives_way = staticmethod(gives_way)

    @contextmanager
    def at_work(self) -> Iterator[None]:
        self._jobs[job := object()] = time.monotonic()
        try:
            yield
        finally:
            del self._jobs[job]

    def skip(self, instant: Instant) -> None:
        for camera in cameras_in(instant):
            self.feeds[camera].health.count("frames_skipped")

    def open(self) -> Restorer:
        if self._group is not None:
            failed, self._group = self._group, None
            failed.close()
        setup = self._setup
        masks = [setup.mask, *(setup.partner_masks or [None] * (len(self.feeds) - 1))]
        for mask in filter(None, masks):
            Mask(mask)  # A bad one is named now, and not after an engine has been built.
        restorer = Restorer(setup.model, setup.backend, **asdict(self._controls.look))
        group = restorer.group(masks)
        self.description = {
            "model": restorer.model_name,
            "model_terms": restorer.model_terms,
            "backend": restorer.backend_name,
            "backend_reason": restorer.backend_reason,
        }
        group.uniform = setup.uniform
        self._group, self._locks_are_new, self._kinds_restored = group, True, {}
        return restorer

    def pixels(self, instant: Instant) -> Originals | None:
        originals = {}
        for camera, frame in enumerate(instant):
            if frame and (original := self.feeds[camera].original(frame, self._setup.max_height)):
                originals[camera] = frame, original
        return originals or None

    def restore(self, originals: Originals) -> dict[int, Result]:
        group = self._steered_group()
        kinds = {camera: (original.pixels.shape, group.look.cleans) for camera, (_, original) in originals.items()}
        self._is_first_frame = group.loading or not kinds.items() <= self._kinds_restored.items()
        locked, borrow = group.locked, self._setup.borrow
        borrowed = borrow(next(iter(originals.values()))[0]) if borrow and not any(group.locks) else None
        if borrowed is not None:
            group.locks = [Lock(borrowed)] * len(group)
        lends_nothing = borrowed is not None and np.allclose(borrowed, IDENTITY_MATRIX, atol=0.5 / 255)
        results = {}
        for camera, frame in enumerate(self._restore_what_fits(group, originals)):
            if frame is not None:
                feed = self.feeds[camera]
                feed.untouched = group.untouched[camera] if borrowed is None else lends_nothing
                counter = "frames_untouched" if feed.untouched else "frames_restored"
                results[camera] = Result(frame.pixels, group.matrix, counter, originals[camera][1].camera_size)
        if borrowed is not None and (lends_nothing or not locked):
            group.locks = self._no_locks
        self._keep_locks(group.locks, locked)
        self._is_first_frame, self._kinds_restored = False, self._kinds_restored | kinds
        return results

    def deliver(self, originals: Originals, results: dict[int, Result] | None) -> None:
        began = time.monotonic()
        for camera, (frame, original) in originals.items():
            self.feeds[camera].deliver(frame, original, (results or {}).get(camera))
        self._delivery_seconds = time.monotonic() - began

    def served(self, originals: Originals, seconds: float) -> None:
        self._durations.append(seconds)
        group = self._group
        if group is not None and group.look.cleans:
            height = max(original.pixels.shape[0] for _, original in originals.values())
            rendering = sum(sum(group.stage_seconds[camera].values()) for camera in originals)
            fixed = max(seconds - rendering - self._delivery_seconds, 0)
            skipped = sum(feed.skipped for feed in self.feeds)
            self._overload.note(height, skipped, group.cleaning_seconds, seconds, fixed)
            for camera in originals:
                self.feeds[camera].health.cleaning.add(group.cleaning_seconds)

    def _restore_what_fits(self, group: Group, originals: Originals) -> list[Frame | None]:
        frames: list[Frame | None] = [None] * len(group)
        for camera, (frame, original) in originals.items():
            frames[camera] = Frame(original.pixels, self.feeds[camera].seconds(frame), frame.stamp)
        problems = dict.fromkeys(originals, "")
        while any(frames):
            try:
                frames = group(frames)
                break
            except MaskError as error:  # Reloading cannot mend it, and the camera may yet change to the mask's shape.
                frames[error.camera], problems[error.camera] = None, f"Passing raw frames. {error}"
        for camera, problem in problems.items():
            self.feeds[camera].mask_problem = problem
        return frames

    def _steered_group(self) -> Group:
        group = self._group
        assert group is not None
        with self._steering:
            if self._locks_are_new:
                group.locks, self._locks_are_new = self._locks, False
            group.look, group.locked = self._controls.look, self._controls.locked
        return group

    def _keep_locks(self, locks: list[Lock | None], locked: bool) -> None:
        with self._steering:
            if not self._locks_are_new:
                self._locks = locks
        self._awaiting_lock = locked and not any(locks)
        for feed, lock in zip(self.feeds, locks, strict=True):
            feed.lock_file.save(lock)

    # What it says of itself.

    def conditions(self, camera: int = 0) -> list[Condition]:
        """What is amiss with decoding, restoring or locking."""
        feed, controls, group = self.feeds[camera], self._controls, self._group
        conditions = feed.source.conditions()
        if trouble := self.supervisor.trouble():
            conditions.append(Condition(Level.ERROR if trouble.failed else Level.WARN, trouble.text))
        if feed.mask_problem:
            conditions.append(Condition(Level.ERROR, feed.mask_problem))
        elif self._awaiting_lock and controls.locked:
            text = "Waiting for a frame worth locking on; turn the lamps on, and point the camera at the scene."
            conditions.append(Condition(Level.WARN, text))
        if controls.look.cleans and not controls.bypass:
            rate = min(max(each.health.inputs.rate() for each in self.feeds), self.rate_limit.rate or math.inf)
            if group is not None and group.loading:
                conditions.append(Condition(Level.WARN, "Frames are not cleaned yet: the cleaner is loading."))
            elif advice := self._overload.advice(rate):
                conditions.append(Condition(Level.WARN, advice))
        if problem := feed.lock_file.problem:
            conditions.append(Condition(Level.ERROR, problem))
        return conditions

    def activity(self, camera: int = 0) -> str:
        """What is done to frames while nothing is amiss."""
        if self._controls.bypass:
            return "Passing raw frames: bypass is on."
        if self.feeds[camera].untouched:
            return "The picture is unlit or featureless, so it is left alone."
        return "Restoring with a locked correction." if self._controls.locked else "Restoring."

    def figures(self, camera: int = 0) -> dict[str, str]:
        feed = self.feeds[camera]
        own = {"frames_skipped": str(feed.skipped), "backend_failures": str(self.supervisor.failures)}
        return {**feed.health.figures(), **own}
