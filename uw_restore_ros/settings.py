"""The node's parameters: their defaults, descriptions and limits."""

import os
from dataclasses import Field, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from uw_restore_core import RestoreError
from uw_restore_core.backends import BACKENDS
from uw_restore_core.look import Look
from uw_restore_ros.topics import TRANSPORTS

RELIABILITIES = ("auto", "reliable", "best_effort")


def _setting(default: Any, description: str, **rules: Any) -> Any:
    return field(default=default, metadata={"description": description, **rules})


@dataclass(frozen=True)
class Settings:
    """Those marked `live` may change while the node runs."""

    model: str = _setting("auto", "auto, aimnet, retinex, open, or the path of an exported model")
    backend: str = _setting("auto", "What runs the model", choices=BACKENDS)
    image_transport: str = _setting("raw", "Which form of the camera's topic to read", choices=tuple(TRANSPORTS))
    input_reliability: str = _setting("auto", "Input QoS; auto follows the camera", choices=RELIABILITIES)
    mask: str = _setting("", "An image in which black marks what is not the scene")
    lock_file: str = _setting("", "A .json lock: applied if it exists, and written when locked is set")
    strength: float = _setting(1.0, "0.0 is the input, 1.0 fully restored", live=True, limits=(0.0, 1.0))
    clarity: float = _setting(0.0, "Evens out the light and lifts faint detail", live=True, limits=(0.0, 1.0))
    smoothing: float = _setting(
        Look.smoothing, "Seconds over which colour is steadied; 0.0 is off", live=True, limits=(0.0, 60.0)
    )
    bypass: bool = _setting(False, "Publish the camera's frames unrestored", live=True)
    locked: bool = _setting(False, "Freeze the correction as one global colour matrix", live=True)
    jpeg_quality: int = _setting(95, "Quality of restored/image/compressed", live=True, limits=(1, 100))
    share_correction: bool = _setting(False, "Apply one global colour matrix and publish it on restored/correction")
    correction_from: str = _setting("", "Another node's restored/correction topic, to apply in place of our own")

    @property
    def lock_path(self) -> Path | None:
        return Path(os.path.expanduser(self.lock_file)) if self.lock_file else None

    def updated(self, values: dict[str, Any]) -> "Settings":
        """A copy with these values, or `RestoreError`. Names that are not ours, such as use_sim_time, are ignored."""
        changes = {each.name: _checked(each, values[each.name]) for each in fields(self) if each.name in values}
        settings = replace(self, **changes)
        if settings.share_correction and settings.correction_from:
            raise RestoreError(
                "share_correction and correction_from are both set; give the first to one camera and the second to "
                "the others."
            )
        if settings.lock_file and not settings.lock_file.lower().endswith(".json"):
            raise RestoreError(f"Parameter lock_file is {settings.lock_file!r}; name a .json file, such as dive.json.")
        return settings


def checked_choice(name: str, value: Any, choices: tuple[str, ...]) -> str:
    choice = str(value).strip().lower().replace("-", "_")
    if choice not in choices:
        raise RestoreError(f"Parameter {name} is {value!r}; use one of {', '.join(choices)}.")
    return choice


def _checked(setting: Field, value: Any) -> Any:
    name, rules = setting.name, setting.metadata
    if "choices" in rules:
        return checked_choice(name, value, rules["choices"])
    if setting.type is str:
        if not isinstance(value, str):
            raise RestoreError(f"Parameter {name} is {value!r}; give it as text, in quotes.")
        return value.strip()
    if setting.type is bool:
        if not isinstance(value, int) or value not in (0, 1):
            raise RestoreError(f"Parameter {name} is {value!r}; use true or false, without quotes.")
        return bool(value)
    low, high = rules["limits"]
    if isinstance(value, bool) or not isinstance(value, int | float) or not low <= value <= high:
        raise RestoreError(f"Parameter {name} is {value!r}; give a number from {low} to {high}, without quotes.")
    return round(value) if setting.type is int else float(value)
