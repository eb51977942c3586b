"""What both kinds of adaptation share: the recipe's network and terms, and a run that resumes only on its own data."""

import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from uw_restore_core.atomic import atomic_path
from uw_restore_core.backends.model import load_model
from uw_restore_core.backends.terms import COMMERCIAL
from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array
from uw_restore_training.loop import CHECKPOINT
from uw_restore_training.recipe import Recipe, load_recipe

FRAME_SIZE = 256


def recipe_from(start: str, name: str, overrides: Sequence[str]) -> Recipe:
    model = load_model(start)
    network = {
        "architecture": model.metadata.get("architecture"),
        "working_size": model.working_size,
        "map_size": model.map_size[0],
        "start_from": start,
    }
    # The user's own pictures narrow nobody's terms, so the result has those of the start.
    return load_recipe(name, overrides, network=network, terms=COMMERCIAL)


def run_folder(output: Path) -> Path:
    return output.with_name(f"{output.stem}_adaptation")


def data_folder(folder: Path, frames: Sequence[Array]) -> Path:
    """Named after its frames, so that a rerun resumes and other footage is not mixed in."""
    data = folder / f"frames_{zlib.crc32(np.array(frames).tobytes()):08x}"
    if (folder / CHECKPOINT).exists() and not data.is_dir():
        raise RestoreError(f"{folder} holds a run on other footage. Remove it, or choose another --output.")
    return data


def publish(trained: Path, output: Path) -> None:
    with atomic_path(output) as temporary:
        temporary.write_bytes(trained.read_bytes())
