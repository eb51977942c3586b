"""The launch file's arguments, and the nodes that they ask for. None of it needs ROS."""

import difflib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from uw_restore_core import RestoreError
from uw_restore_core.look import SETTINGS
from uw_restore_ros.cameras.topics import base_topic, node_namespaces
from uw_restore_ros.settings import CHOICES, PARAMETERS, from_text

# Left empty, these keep the parameter file's value.
_OVERRIDES = (
    *SETTINGS,
    *("model", "backend", "image_transport", "input_reliability", "colour_matrix", "colour_range", "mask", "lock_file"),
    *("max_height", "max_rate", "bitrate"),
)
_PER_CAMERA = {"mask": "partner_masks", "lock_file": "partner_lock_files"}
_ALIASES = dict.fromkeys(("params", "config", "config_file", "parameters", "parameter_file"), "params_file")
_SWITCHES = {
    "share_correction": "Make one group of all the cameras, and publish its correction",
    "use_sim_time": "Follow /clock",
}


class PlannedNode(NamedTuple):
    namespace: str
    """An empty one is the including launch file's, if it has one."""
    remappings: list[tuple[str, str]]
    params_file: Path
    parameters: dict[str, Any]
    """These beat the file's."""


def declared_arguments(config: Path) -> dict[str, tuple[str, str]]:
    """Each argument's default and description."""
    return {
        "image": ("image", "Camera topics: + joins a group, such as a stereo pair, and a comma parts groups"),
        "params_file": (
            str(config / "enhance.yaml"),
            "A parameter file, or the bare name of one of ours, such as pilot",
        ),
        **{name: ("", _described(name)) for name in _OVERRIDES},
        **{name: ("false", description) for name, description in _SWITCHES.items()},
    }


def ignored_arguments(arguments: Mapping[str, str]) -> list[str]:
    """Launch accepts any name:=value. Not an error, since the name may be meant for an including launch file."""
    known, sentences = ["image", "params_file", *_OVERRIDES, *_SWITCHES], []
    for name in (name for name in arguments if name not in known):
        if name in PARAMETERS:
            remedy = "Join the cameras with + in image:=" if name.startswith("partner") else "Set it in params_file"
        elif guesses := difflib.get_close_matches(_ALIASES.get(name, name), known, n=1, cutoff=0.85):
            remedy = f"It takes {guesses[0]}:="
        else:
            continue
        sentences.append(f"{name}:= has no effect on the enhance node. {remedy}.")
    return sentences


def plan_nodes(arguments: Mapping[str, str], config: Path) -> list[PlannedNode]:
    """One for each group of cameras."""
    params_file = _find_params_file(arguments["params_file"], config)
    groups = _groups(arguments["image"])
    common: dict[str, Any] = {name: True for name in _SWITCHES if _is_on(arguments, name)}
    common |= {
        name: from_text(name, arguments[name])
        for name in _OVERRIDES
        if name not in _PER_CAMERA and arguments[name].strip()
    }
    if common.get("share_correction"):
        groups = [[image for group in groups for image in group]]
    images = [image for group in groups for image in group]
    namespaces = dict(zip(images, node_namespaces(images) if len(images) > 1 else [""], strict=True))
    files = {name: _files_by_camera(name, arguments[name], groups) for name in _PER_CAMERA}

    nodes = []
    for first, *partners in groups:
        parameters = common | ({"partners": partners} if partners else {})
        for name, of_partners in _PER_CAMERA.items():
            own, others = files[name][first], [files[name][image] for image in partners]
            parameters |= ({name: own} if own else {}) | ({of_partners: others} if any(others) else {})
        # The node knows its own cameras alone, and a partner may share its namespace with another group's.
        assumed = zip(partners, node_namespaces([first, *partners])[1:], strict=True)
        moved = [(each, namespaces[image]) for image, each in assumed if each != namespaces[image]]
        remappings = [("image", first), *((f"{old}/restored/image", f"{new}/restored/image") for old, new in moved)]
        nodes.append(PlannedNode(namespaces[first], remappings, params_file, parameters))
    return nodes


def _groups(text: str) -> list[list[str]]:
    groups = [group.split("+") for group in re.sub(r"\s*\+\s*", "+", text).replace(",", " ").split()]
    images = [image for group in groups for image in group]
    if not images or not all(images) or len({base_topic("/" + image.lstrip("/")) for image in images}) < len(images):
        raise RestoreError(
            f"image is '{text}'; name each camera's topic once, with + within a group and commas between groups."
        )
    return [["/" + image.lstrip("/") for image in group] for group in groups] if len(images) > 1 else groups


def _is_on(arguments: Mapping[str, str], name: str) -> bool:
    value = arguments[name].lower()
    if value not in ("true", "1", "false", "0"):
        raise RestoreError(f"{name} is '{arguments[name]}'; use true or false.")
    return value in ("true", "1")


def _find_params_file(name: str, config: Path) -> Path:
    """The user's own file, or else one of ours by its bare name, such as `pilot`."""
    ours = {path.stem: path for path in config.glob("*.yaml")}
    path = Path(name).expanduser()
    path = path if path.is_file() else ours.get(name.removesuffix(".yaml"), path)
    if not path.is_file():
        raise RestoreError(
            f"params_file {path} does not exist; give one of {', '.join(sorted(ours))}, "
            f"or start from a copy of {config / 'enhance.yaml'}."
        )
    return path


def _described(name: str) -> str:
    return PARAMETERS[name].help + (f" One of {', '.join(CHOICES[name])}." if name in CHOICES else "")


def _files_by_camera(name: str, text: str, groups: list[list[str]]) -> dict[str, str]:
    images = [image for group in groups for image in group]
    if len(images) == 1 or os.path.isfile(os.path.expanduser(text)):
        files = [text]
    elif len(files := text.split(",")) != len(images):  # Only then is a + taken to part two names.
        files = re.split("[,+]", text)
    files = [each.strip() for each in files]
    if len(files) == 1:
        # A partner takes the first camera's matrix by itself, and must not take its flat field.
        files = [files[0] if name == "mask" or image == group[0] else "" for group in groups for image in group]
    if len(files) != len(images):
        raise RestoreError(f"{name} names {len(files)} files for {len(images)} cameras; give one, or one for each.")
    return dict(zip(images, files, strict=True))
