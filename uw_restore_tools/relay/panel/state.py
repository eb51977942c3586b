"""All that the page shows, as the relay finds it now. The page draws this, and concludes nothing by itself."""

import math
import secrets
import time
from typing import Any

from uw_restore_core.lock import Lock
from uw_restore_core.look import SETTINGS
from uw_restore_tools.relay.pipeline import Relay, Status

_LOW_DISK_BYTES = 2e9
_OPEN_ENDED_SLIDER = 2.0
# A lock keeps one matrix, which holds the strength that it was fitted with, and none of the rest.
_UNDER_LOCK = {"strength": "fixed by the lock"}


def fields() -> list[dict[str, Any]]:
    """A slider for each live setting."""
    sliders = []
    for name, setting in SETTINGS.items():
        if setting.live:
            low, high = setting.limits
            high = low + _OPEN_ENDED_SLIDER if math.isinf(high) else high
            span = {"low": low, "high": high, "step": 0.25 if high - low > 2 else 0.1}
            sliders.append({"name": name, "help": setting.help, "default": setting.default, **span})
    return sliders


class State:
    """``free_bytes`` is kept fresh by its owner, since asking may block. It is None if the folder has gone."""

    def __init__(self, relay: Relay) -> None:
        self.free_bytes = relay.evidence.free_bytes()
        self._relay, self._run = relay, secrets.token_hex(8)
        self._problem, self._problem_at, self._had_video = "", 0.0, False

    def note_problem(self, text: str) -> None:
        self._problem, self._problem_at = text, time.monotonic()

    def watch(self) -> Status:
        """Called between requests too, so that a problem which has passed can still be told."""
        status = self._relay.status()
        self._had_video |= status.video
        if status.problems or (self._had_video and not status.receiving):
            self.note_problem(" ".join(status.problems) if status.receiving else status.state)
        return status

    def as_json(self) -> dict[str, Any]:
        status, loop, evidence = self.watch(), self._relay.loop, self._relay.evidence
        controls, lock, recording = loop.controls, loop.locks[0], self._recording(status)
        is_low = recording["running"] and self.free_bytes is not None and self.free_bytes < _LOW_DISK_BYTES
        in_alarm = evidence.problems if recording["failure"] else []
        problems = [each for each in status.problems if each not in in_alarm] + ["The disk is nearly full."] * is_low
        is_past = self._problem and self._problem not in status.state
        unused = SETTINGS.keys() - controls.look.in_effect(controls.locked, still=False).keys()
        files = [f"{kind.capitalize()}: {each.path}" for kind, each in evidence.recorders.items()]
        return {
            "run": self._run,
            "video": status.video,
            "words": " ".join(filter(None, [status.activity, *problems])),
            "troubled": bool(problems) or not status.video,
            "settings": controls.values(),
            "off": {name: _UNDER_LOCK.get(name, "off while locked") for name in unused},
            "lock": _described(lock) if lock and controls.locked else None,
            "recording": recording,
            "figures": f"{status.size}, {status.output_fps:.0f} FPS, delay {status.delay_ms:.0f} ms" * status.video,
            "details": " ".join([f"{status.losses.capitalize()}.", *files]),
            "problem": f"Last problem, {_ago(self._problem_at)}: {self._problem}" if is_past else "",
        }

    def _recording(self, status: Status) -> dict[str, Any]:
        evidence = self._relay.evidence
        recorders = evidence.recorders
        writing = [kind for kind, each in recorders.items() if each.writing]
        waiting = [each for kind, each in recorders.items() if kind not in writing]
        if not status.receiving:
            cause = "waiting for video"
        elif status.video and any(each.paths and each.size for each in waiting):
            cause = "waiting for the disk or a key frame"
        else:
            cause = "waiting for a key frame"
        size = _size(sum(each.size for each in recorders.values()))
        if writing:
            words = f"Recording {' and '.join(writing)}: {size}" + f"; the other is {cause}" * bool(waiting)
        else:
            words = f"Not recording: {cause}" if recorders else "Not recording"
        space = "Its folder is missing" if self.free_bytes is None else f"{_size(self.free_bytes)} free"
        return {
            "running": bool(recorders),
            "writing": bool(writing),
            "words": f"{words}. {space}.",
            "failure": "" if recorders else next(iter(evidence.problems), ""),
        }


def _size(count: int) -> str:
    return (
        f"{count / 1e9:.1f} GB"
        if count >= 1e9
        else f"{count / 1e6:.1f} MB"
        if count >= 1e6
        else f"{count / 1e3:.1f} kB"
    )


def _ago(moment: float) -> str:
    seconds = time.monotonic() - moment
    return f"{seconds:.0f} s ago" if seconds < 90 else f"{seconds / 60:.0f} min ago"


def _described(lock: Lock) -> dict[str, object]:
    """As the page gives it back to resume."""
    return {"matrix": lock.matrix.tolist(), "model": lock.model, "terms": lock.terms}
