"""One way of restoring a detector's frames, and the parameter file that has the node do the same."""

import shlex
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import yaml

from uw_restore_core import Look, Restorer, __version__
from uw_restore_core.atomic import atomic_path
from uw_restore_core.backends.model import SHIPPED_MODELS
from uw_restore_core.frames import Array

PARAMETERS = "detector_feed.yaml"


class Setting(NamedTuple):
    model: str
    look: Look = Look()

    def __str__(self) -> str:
        return f"strength {self.look.strength:g}, clarity {self.look.clarity:g}, {Path(self.model).name}"

    def in_report(self) -> dict[str, str | float]:
        return {"model": self.model, "strength": self.look.strength, "clarity": self.look.clarity}

    def apply(self, restorer: Restorer, rgb: Array) -> Array:
        """``restorer`` has this setting's model."""
        with closing(restorer.stream()) as stream:
            stream.look = self.look
            return stream(rgb)

    def write(self, path: Path, mask: Path | None) -> None:
        parameters = {
            "model": self.model if self.model in SHIPPED_MODELS else str(Path(self.model).expanduser().resolve()),
            **self.look.in_effect(locked=False, still=True),
            "mask": "" if mask is None else str(mask.resolve()),
        }
        with atomic_path(path) as temporary:
            temporary.write_text(
                f"# The frames that the detector expects, as uw_restore {__version__} restores them.\n"
                + yaml.safe_dump({"/**": {"ros__parameters": parameters}}, sort_keys=False, allow_unicode=True),
                "utf-8",
            )


RAW = Setting("", Look(strength=0.0))


def candidates(models: Sequence[str], strengths: Sequence[float], clarities: Sequence[float]) -> list[Setting]:
    """The first model at every strength and clarity, and the others at the highest strength."""
    return [
        Setting(model, Look(strength, clarity))
        for model in models
        for clarity in sorted({0.0, *clarities})
        for strength in (sorted(set(strengths)) if model == models[0] else [max(strengths)])
        if strength
    ]


def launch_command(parameters: Path) -> str:
    argument = shlex.quote(f"params_file:={parameters.resolve()}")
    return f"ros2 launch uw_restore enhance.launch.py image:=/camera/image_raw {argument}"
