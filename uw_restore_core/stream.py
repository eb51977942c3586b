"""Restoration with memory: one stream for each camera or clip."""

import math
from numbers import Real

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array, check_frame
from uw_restore_core.lock import Lock, MatrixFit
from uw_restore_core.picture.chain import Chain

DEFAULT_SMOOTHING = 0.2


def check_strength(strength: float) -> float:
    return _check_share("strength", strength, "0.0 (the input) to 1.0 (fully restored)")


def check_clarity(clarity: float) -> float:
    return _check_share("clarity", clarity, "0.0 (off) to 1.0 (even light, and faint detail lifted)")


def check_lock(lock: Lock) -> Lock:
    if not isinstance(lock, Lock):
        raise RestoreError(f"The lock is a {type(lock).__name__}. Use one from fit_lock() or Lock.read().")
    return lock


def _check_share(name: str, value: float, meaning: str) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise RestoreError(f"{name} is {value!r}. Give a number from {meaning}.")
    return float(value)


class Stream:
    """Restores consecutive frames without flicker. Get one from ``Restorer.stream()``.

    Attributes:
        uniform: Apply one global colour matrix, so that another camera can be given the same colours.
        untouched: Whether the guards left the last frame alone, as unlit or featureless.
    """

    def __init__(self, chain: Chain, strength: float, smoothing: float, clarity: float = 0.0) -> None:
        self._chain = chain
        self._applied: Lock | None = None
        self._worth_locking = self._locked = False
        self._strength, self._clarity = check_strength(strength), check_clarity(clarity)
        self.smoothing = smoothing
        self.uniform = self.untouched = False

    @property
    def strength(self) -> float:
        """From 0.0, the input, to 1.0, fully restored."""
        return self._strength

    @strength.setter
    def strength(self, strength: float) -> None:
        self._strength = check_strength(strength)

    @property
    def clarity(self) -> float:
        """From 0.0, off, to 1.0. It differs from place to place, so a uniform or locked stream goes without it."""
        return self._clarity

    @clarity.setter
    def clarity(self, clarity: float) -> None:
        if check_clarity(clarity) != self._clarity:
            self._chain.start_afresh()
        self._clarity = float(clarity)

    @property
    def smoothing(self) -> float:
        """Seconds by which global colour lags the scene; 0.0 is off."""
        return self._smoothing

    @smoothing.setter
    def smoothing(self, seconds: float) -> None:
        if not isinstance(seconds, Real) or not 0 <= float(seconds) < math.inf:
            raise RestoreError(f"smoothing is {seconds!r}. Give a time in seconds, or 0.0 to turn it off.")
        self._smoothing: float = float(seconds)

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

    def __call__(self, rgb: Array, timestamp: float | None = None) -> Array:
        """Restore the next frame. ``timestamp`` is in seconds; without one, 30 frames a second are assumed."""
        rgb = check_frame(rgb)
        if not isinstance(timestamp, Real | None):
            raise RestoreError(f"timestamp is {timestamp!r}. Give a number of seconds, or None.")
        if lock := self.lock:
            self.untouched = False
            self._chain.start_afresh()
            return self._chain.apply_lock(rgb, lock)

        one_matrix = self.uniform or self._locked
        clarity = 0.0 if one_matrix else self._clarity
        judged = self._chain.judge(rgb, self._strength, clarity, self._smoothing, timestamp)
        self.untouched = not (judged.evidence or clarity)
        self._worth_locking = one_matrix and judged.evidence == 1
        if not one_matrix:
            self._applied = None
            return self._chain.apply(rgb, judged)
        fit = MatrixFit()
        fit.add(judged.thumbnail, judged.correction)
        self._applied = Lock(fit.solve())
        return self._chain.apply_lock(rgb, self._applied)
