"""The node's parameters: every field of `Look`, and the node's own."""

import math
import os
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from uw_restore_core import RestoreError
from uw_restore_core.backends import BACKENDS
from uw_restore_core.live.controls import Controls, checked_strictly
from uw_restore_core.look import SETTINGS, Look, Setting
from uw_restore_core.media.quirks import MATRICES, RANGES, Colours
from uw_restore_core.shrinking import check_max_height
from uw_restore_ros.cameras.topics import TRANSPORTS

RELIABILITIES = ("auto", "reliable", "best_effort")


def _own(default: Any, help: str, live: bool = False, choices: tuple[str, ...] = (), **rules: Any) -> Any:
    return field(default=default, metadata={"setting": Setting(default, help, live=live, **rules), "choices": choices})


@dataclass(frozen=True)
class Settings(Look):
    model: str = _own("auto", "auto, open, open-aimnet, retinex, aimnet, or the path of an exported model.")
    backend: str = _own("auto", "What runs the model.", choices=BACKENDS)
    image_transport: str = _own("raw", "Which form of the camera's topic to read.", choices=tuple(TRANSPORTS))
    input_reliability: str = _own("auto", "Input QoS; auto follows the camera.", choices=RELIABILITIES)
    colour_matrix: str = _own("auto", "The matrix of a YUV or video topic.", live=True, choices=tuple(MATRICES))
    colour_range: str = _own("auto", "The range of a YUV or video topic.", live=True, choices=tuple(RANGES))
    mask: str = _own("", "An image in which black marks what is not the scene.")
    lock_file: str = _own("", "A .json lock: applied if it exists, and written when locked is set.")
    partners: tuple[str, ...] = _own((), "Image topics of cameras that are restored with this one, as a group.")
    partner_masks: tuple[str, ...] = _own((), "The partners' masks, in their order; an empty one for none.")
    partner_lock_files: tuple[str, ...] = _own((), "The partners' lock files, likewise.")
    max_height: int = _own(0, "Shrink taller frames to this many rows first; 0 is no limit.", limits=(0, 100_000))
    max_rate: float = _own(0.0, "The most frames restored a second; 0 is no limit.", live=True, limits=(0.0, math.inf))
    bitrate: float = _own(8.0, "Of the H.264 topics, in Mbit/s.", live=True, limits=(0.01, 200.0))
    bypass: bool = _own(False, "Publish the camera's frames unrestored.", live=True)
    locked: bool = _own(False, "Freeze the correction as one global colour matrix.", live=True)
    jpeg_quality: int = _own(95, "Quality of restored/image/compressed.", live=True, limits=(1, 100))
    share_correction: bool = _own(False, "Apply one global colour matrix and publish it on restored/correction.")
    correction_from: str = _own("", "Another node's restored/correction topic, to apply in place of our own.")

    @property
    def controls(self) -> Controls:
        return Controls(Look(**{name: getattr(self, name) for name in SETTINGS}), self.bypass, self.locked)

    @property
    def colours(self) -> Colours:
        return Colours(self.colour_matrix, self.colour_range)

    @property
    def lock_paths(self) -> list[Path | None]:
        """One for each camera."""
        names = (self.lock_file, *(self.partner_lock_files or [""] * len(self.partners)))
        return [Path(os.path.expanduser(name)) if name else None for name in names]

    @property
    def image_depth(self) -> int:
        """Of a raw image's queue. A group's is longer, since a frame that overflows it parts an instant."""
        return 5 if self.partners else 2

    @property
    def one_matrix_because(self) -> str | None:
        """The parameter that makes the correction one global matrix, which has no room for clarity."""
        return next((name for name in ("partners", "share_correction", "correction_from") if getattr(self, name)), None)

    def live_values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name, setting in PARAMETERS.items() if setting.live}

    def updated(self, values: dict[str, Any]) -> "Settings":
        """A copy with these values, or `RestoreError`. Names that are not ours, such as use_sim_time, are ignored."""
        settings = replace(self, **{name: checked(name, values[name]) for name in PARAMETERS if name in values})
        if settings.share_correction and settings.correction_from:
            raise RestoreError(
                "share_correction and correction_from are both set; give the first to one camera and the second to "
                "the others."
            )
        for name in ("partner_masks", "partner_lock_files"):
            if (files := getattr(settings, name)) and len(files) != len(settings.partners):
                raise RestoreError(
                    f"Parameter {name} has {len(files)} entries for {len(settings.partners)} partners; give one for "
                    "each, and '' for none."
                )
        for name, files in (("lock_file", [settings.lock_file]), ("partner_lock_files", settings.partner_lock_files)):
            for file in files:
                if file and not file.lower().endswith(".json"):
                    raise RestoreError(f"Parameter {name} is {file!r}; name a .json file, such as dive.json.")
        return settings


PARAMETERS: dict[str, Setting] = {each.name: each.metadata["setting"] for each in fields(Settings)}
CHOICES: dict[str, tuple[str, ...]] = {
    each.name: each.metadata["choices"] for each in fields(Settings) if each.metadata.get("choices")
}


def checked_choice(name: str, value: Any, choices: tuple[str, ...]) -> str:
    """Case and punctuation are forgiven, as in `Best-Effort` and `BT.709`."""
    choice = str(value).strip().lower().replace("-", "_").replace(".", "")
    if choice not in choices:
        raise RestoreError(f"Parameter {name} is {value!r}; use one of {', '.join(choices)}.")
    return choice


def checked(name: str, value: Any) -> Any:
    if name in CHOICES:
        return checked_choice(name, value, CHOICES[name])
    setting = PARAMETERS[name]
    if isinstance(setting.default, tuple):
        return _checked_list(name, value)
    try:
        value = checked_strictly(name, setting, value)
        if name == "max_height":
            check_max_height(round(value))
    except RestoreError as error:
        raise RestoreError(f"Parameter {error}") from None
    if isinstance(value, str):
        return value.strip()
    return round(value) if type(setting.default) is int else value


def _checked_list(name: str, value: Any) -> tuple[str, ...]:
    """Text with commas is taken too. ROS has no empty list: it gives None for `[]`, and users write `['']`."""
    items = value.split(",") if isinstance(value, str) else () if value is None else value
    if not isinstance(items, list | tuple) or not all(isinstance(each, str) for each in items):
        raise RestoreError(f"Parameter {name} is {value!r}. Give a list of text, as in ['a', 'b'].")
    texts = tuple(each.strip() for each in items)
    return tuple(filter(None, texts)) if name == "partners" or not any(texts) else texts


def from_text(name: str, text: str) -> Any:
    """A launch argument, which is always text, as its parameter's type."""
    default, word = PARAMETERS[name].default, text.strip().lower()
    value: Any = text
    if isinstance(default, bool):
        value = {"true": True, "1": True, "false": False, "0": False}.get(word, text)
    elif not isinstance(default, str | tuple):
        with suppress(ValueError):
            value = float(word)
    return checked(name, value)
