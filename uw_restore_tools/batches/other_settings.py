"""Refusing to add results to others that were made differently, with the step that finishes them as they began."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from uw_restore_core.backends.model import SHIPPED_MODELS, model_path
from uw_restore_core.errors import RestoreError
from uw_restore_core.look import Look
from uw_restore_tools.batches.origin import Origin, Settings, file_digest

_NOT_COMPARED = dict.fromkeys(("renderer", "model_name", "model_terms", "lock_model", "lock_terms"))
_KNOWN_BY_DIGEST = ("lock", "mask", "topic")


def refuse_other_settings(result: Path, earlier: Origin, settings: Settings) -> None:
    """A setting that a record lacks did not exist when it was made, and so had its default."""
    then, now = ({**asdict(Look()), **each, **_NOT_COMPARED} for each in (earlier.settings, settings))
    changed = [key for key in then | now if (then.get(key) or None) != (now.get(key) or None)]
    if not changed:
        return
    changed = ["lock"] if "lock" in changed else changed  # The rest may differ only because of it.
    steps = [step for key in changed if (step := _step(key, then.get(key), earlier))]
    raise RestoreError(
        f"{result} was made with another {' and '.join(map(_flag, changed))}. "
        f"To finish as it began, {', and '.join(steps) or 'leave out --cleaner'}. "
        "To redo it all, name a new output, or pass --overwrite."
    )


def _step(key: str, value: Any, earlier: Origin) -> str:
    flag = _flag(key)
    if key == "model":
        return _model_step(value, earlier.settings.get("model_name"))
    if key == "cleaner":
        return "" if value == Look.cleaner else f"give {flag} the file that it had, {_from_its_release('')}"
    if key == "borders":
        return "leave out --no-borders" if value else "pass --no-borders"
    if value is None or value is False:
        return f"leave out {flag}"
    if key in _KNOWN_BY_DIGEST:
        return f"pass the {flag} that it had"
    return f"pass {flag}" if value is True else f"pass {flag} {value}"


def _model_step(digest: str, name: str | None) -> str:
    for shipped in SHIPPED_MODELS:
        if model_path(shipped).exists() and file_digest(model_path(shipped)) == digest:
            return f"pass --model {shipped}"
    if name in SHIPPED_MODELS:
        return f"give --model the earlier weights of {name}, {_from_its_release(f'{name}.onnx')}"
    return f"give --model the {name or 'model'} that it had"


def _from_its_release(file: str) -> str:
    return f"from uw_restore_core/models/{file} in the release that made it"


def _flag(key: str) -> str:
    return f"--{key.replace('_', '-')}"
