"""How the picture should look. Parameters, launch arguments, flags, the panel and origin records all derive from it."""

import math
import os
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from typing import Any

from uw_restore_core.errors import RestoreError


@dataclass(frozen=True)
class Setting:
    default: float | bool | str
    help: str
    limits: tuple[float, float] = (0.0, 1.0)
    """Of a number."""
    live: bool = True
    """Whether it may change from one frame of a stream to the next."""
    under_lock: bool = True
    """Whether it still shapes the picture while a lock is applied."""
    in_stills: bool = True

    def checked(self, name: str, value: Any) -> float | bool | str:
        if isinstance(self.default, bool):
            if value not in (False, True):
                raise RestoreError(f"{name} is {value!r}. Use true or false.")
            return bool(value)
        if isinstance(self.default, str):
            if not isinstance(value, str | os.PathLike):
                raise RestoreError(f"{name} is {value!r}. Give it as text: {self.help}")
            return str(value)
        low, high = self.limits
        if not isinstance(value, Real) or not low <= value <= high or value == math.inf:  # type: ignore[operator]
            span = f"of {low} or more" if high == math.inf else f"from {low} to {high}"
            raise RestoreError(f"{name} is {value!r}. Give a number {span}.")
        return float(value)


def _setting(default: Any, help: str, **rules: Any) -> Any:
    return field(default=default, metadata={"setting": Setting(default, help, **rules)})


@dataclass(frozen=True)
class Look:
    strength: float = _setting(1.0, "From 0 (the camera's colours) to 1 (fully restored).", under_lock=False)
    clarity: float = _setting(0.0, "From 0 (off) to 1: evens out the light, and lifts faint detail.", under_lock=False)
    smoothing: float = _setting(
        0.2,
        "Seconds over which the colour of moving pictures is steadied; 0 is off.",
        limits=(0.0, math.inf),
        under_lock=False,
        in_stills=False,
    )
    denoise: float = _setting(0.0, "From 0 (off) to 1: removes sensor noise, blocks and bands.")
    desnow: float = _setting(0.0, "From 0 (off) to 1: removes marine snow.")
    exposure: float = _setting(0.0, "From -2 to 2 stops: darkens or brightens the result.", limits=(-2.0, 2.0))
    warmth: float = _setting(0.0, "From -1 (bluer) to 1 (redder): shifts the result's colour.", limits=(-1.0, 1.0))
    saturation: float = _setting(1.0, "From 0 (grey) to 2: how strong the result's colours are.", limits=(0.0, 2.0))
    cleaner: str = _setting("auto", "What removes noise and snow: auto, cpu, gpu, or a cleaner's path.", live=False)
    borders: bool = _setting(True, "Look for black bars and a dome's rim, and leave them as they are.", live=False)

    def __post_init__(self) -> None:
        for name, setting in SETTINGS.items():
            object.__setattr__(self, name, setting.checked(name, getattr(self, name)))

    @property
    def cleans(self) -> bool:
        return bool(self.denoise or self.desnow)

    @property
    def adjusts(self) -> bool:
        return bool(self.exposure or self.warmth or self.saturation != 1)

    def changed(self, /, **values: Any) -> "Look":
        for name in values.keys() - SETTINGS.keys():
            raise RestoreError(f"There is no setting {name!r}. Use one of {', '.join(SETTINGS)}.")
        return replace(self, **values)

    def in_effect(self, locked: bool, still: bool) -> dict[str, Any]:
        """The settings that shape such a picture."""
        return {
            name: getattr(self, name)
            for name, setting in SETTINGS.items()
            if (setting.under_lock or not locked) and (setting.in_stills or not still)
        }


SETTINGS: dict[str, Setting] = {each.name: each.metadata["setting"] for each in fields(Look)}
