"""What the node's benchmarks share: a flag for each field of `Look`, and the camera's footage."""

import argparse
import itertools
from pathlib import Path
from typing import Any

import cv2

from uw_restore_core import RestoreError
from uw_restore_core.frames import Array
from uw_restore_core.look import SETTINGS
from uw_restore_core.media.reef import render_scene
from uw_restore_ros.settings import from_text

_CLIP_FRAMES, _RENDERED_FRAMES = 30, 6


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--input", type=Path, help="a clip to send, in place of the rendered reef")
    parser.add_argument("--model", default="auto")
    parser.add_argument("--backend", default="auto")
    for name, setting in SETTINGS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", help=setting.help)


def node_parameters(arguments: argparse.Namespace) -> dict[str, Any]:
    given = {name: getattr(arguments, name) for name in ("model", "backend", *SETTINGS)}
    return {name: from_text(name, text) for name, text in given.items() if text is not None}


def footage(clip: Path | None, size: tuple[int, int]) -> list[Array]:
    """Forwards and then back, so that it loops without a cut."""
    if clip is None:
        frames = [render_scene(*size, time=number / 30) for number in range(_RENDERED_FRAMES)]
    elif not clip.is_file():
        raise RestoreError(f"--input {clip} is not a file. Give a video.")
    else:
        from uw_restore_tools.footage import iter_frames

        frames = [cv2.resize(rgb, size) for rgb in itertools.islice(iter_frames(clip), _CLIP_FRAMES)]
    return frames + frames[-2:0:-1]
