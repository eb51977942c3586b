"""What a pilot or a parameter may change between any two frames."""

from dataclasses import dataclass
from typing import Any

from uw_restore_core.errors import RestoreError
from uw_restore_core.look import SETTINGS, Look, Setting

_SWITCHES = {name: Setting(False, "") for name in ("bypass", "locked")}


@dataclass(frozen=True)
class Controls:
    look: Look
    bypass: bool = False
    locked: bool = False

    def values(self) -> dict[str, Any]:
        live = {name: getattr(self.look, name) for name, setting in SETTINGS.items() if setting.live}
        return {**live, "bypass": self.bypass, "locked": self.locked}

    def changed(self, values: dict[str, Any]) -> "Controls":
        """A copy with these values, or a ``RestoreError`` that names the first bad one."""
        merged = self.values()
        for name, value in values.items():
            if name in SETTINGS and name not in merged:
                raise RestoreError(f"{name} cannot change while video runs. Give it at the start.")
            if name not in merged:
                raise RestoreError(f"There is no setting {name!r}. Use one of {', '.join(merged)}.")
            merged[name] = checked_strictly(name, (SETTINGS | _SWITCHES)[name], value)
        switches = {name: merged.pop(name) for name in _SWITCHES}
        return Controls(self.look.changed(**merged), **switches)


def checked_strictly(name: str, setting: Setting, value: Any) -> Any:
    """Python counts true as 1, but in YAML and JSON it is a slip."""
    is_slip = isinstance(value, bool) and not isinstance(setting.default, bool | str)
    try:
        return setting.checked(name, str(value).lower() if is_slip else value)
    except OverflowError:
        raise RestoreError(f"{name} is too large. Give a smaller number.") from None
