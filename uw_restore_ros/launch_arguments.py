"""The launch file's arguments, and the nodes that they ask for. None of it needs ROS."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from uw_restore_core import RestoreError
from uw_restore_core.look import SETTINGS
from uw_restore_ros.settings import CHOICES, PARAMETERS, from_text
from uw_restore_ros.topics import base_topic, node_namespaces

# Left empty, these keep the parameter file's value.
_OVERRIDES = (
    *SETTINGS,
    *("model", "backend", "image_transport", "input_reliability", "colour_matrix", "colour_range", "mask", "lock_file"),
)
_PER_CAMERA = ("mask", "lock_file")
_SWITCHES = {
    "share_correction": "Give every camera the first one's colours",
    "use_sim_time": "Follow /clock",
}


class PlannedNode(NamedTuple):
    image: str
    namespace: str
    """An empty one is the including launch file's, if it has one."""
    params_file: Path
    parameters: dict[str, Any]
    """These beat the file's."""


def declared_arguments(config: Path) -> dict[str, tuple[str, str]]:
    """Each argument's default and description."""
    return {
        "image": ("image", "Camera topics, with commas between"),
        "params_file": (str(config / "enhance.yaml"), "A parameter file, or pilot or slam"),
        **{name: ("", _described(name)) for name in _OVERRIDES},
        **{name: ("false", description) for name, description in _SWITCHES.items()},
    }


def ignored_parameters(arguments: Mapping[str, str]) -> list[str]:
    """Launch accepts any name:=value. Not an error, since the name may be meant for an including launch file."""
    return [name for name in PARAMETERS if name in arguments and name not in (*_OVERRIDES, *_SWITCHES)]


def plan_nodes(arguments: Mapping[str, str], config: Path) -> list[PlannedNode]:
    params_file = _find_params_file(arguments["params_file"], config)
    images = arguments["image"].replace(",", " ").split()
    if len(images) > 1:
        images = ["/" + image.lstrip("/") for image in images]
    if not images or len({base_topic(image) for image in images}) < len(images):
        raise RestoreError(f"image is '{arguments['image']}'; name each camera's topic once, with commas between.")
    namespaces = node_namespaces(images) if len(images) > 1 else [""]

    overrides = _overrides_by_camera(arguments, len(images))
    clock = {"use_sim_time": True} if _is_on(arguments, "use_sim_time") else {}
    roles: list[dict[str, Any]] = [{}] * len(images)
    if _is_on(arguments, "share_correction"):
        roles = [{"correction_from": f"{namespaces[0]}/restored/correction"}] * len(images)
        roles[0] = {"share_correction": True}
    return [
        PlannedNode(image, namespace, params_file, own | clock | role)
        for image, namespace, own, role in zip(images, namespaces, overrides, roles, strict=True)
    ]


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


def _overrides_by_camera(arguments: Mapping[str, str], cameras: int) -> list[dict[str, Any]]:
    overrides: list[dict[str, Any]] = [{} for _ in range(cameras)]
    for name in _OVERRIDES:
        texts = arguments[name].split(",") if name in _PER_CAMERA and cameras > 1 else [arguments[name]]
        if len(texts) == 1:
            # A follower with a lock of its own would stop following.
            leader_only = name == "lock_file" and _is_on(arguments, "share_correction")
            texts += ["" if leader_only else texts[0]] * (cameras - 1)
        if len(texts) != cameras:
            raise RestoreError(f"{name} names {len(texts)} files for {cameras} cameras; give one, or one for each.")
        for own, text in zip(overrides, texts, strict=True):
            own.update({name: from_text(name, text)} if text.strip() else {})
    return overrides
