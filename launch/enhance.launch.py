"""Restore one camera, or several: ros2 launch uw_restore enhance.launch.py image:=/camera/image_raw"""

import os
from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, LogInfo, OpaqueFunction
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue
from rclpy.utilities import get_rmw_implementation_identifier

from uw_restore_core import RestoreError
from uw_restore_core.look import SETTINGS
from uw_restore_ros.dds import profile_environment
from uw_restore_ros.settings import CHOICES, PARAMETERS, from_text
from uw_restore_ros.topics import base_topic, node_namespaces

CONFIG = Path(get_package_share_directory("uw_restore")) / "config"
# Left empty, these keep the parameter file's value.
OVERRIDES = (
    *SETTINGS,
    *("model", "backend", "image_transport", "input_reliability", "colour_matrix", "colour_range", "mask", "lock_file"),
)
PER_CAMERA = ("mask", "lock_file")
SWITCHES = {
    "share_correction": "Give every camera the first one's colours",
    "use_sim_time": "Follow /clock",
}


def ignored_parameters(context: LaunchContext) -> list[LogInfo]:
    """Launch accepts any name:=value. Not an error, since the name may be meant for an including launch file."""
    return [
        LogInfo(msg=f"{name}:= has no effect on the enhance node. Set it in params_file, or with `ros2 param set`.")
        for name in PARAMETERS
        if name in context.launch_configurations and name not in (*OVERRIDES, *SWITCHES)
    ]


def is_on(arguments: dict[str, str], name: str) -> bool:
    value = arguments[name].lower()
    if value not in ("true", "1", "false", "0"):
        raise ValueError(f"{name} is '{arguments[name]}'; use true or false.")
    return value in ("true", "1")


def find_params_file(name: str) -> Path:
    """The user's own file, or else one of ours by its bare name, such as `pilot`."""
    ours = {path.stem: path for path in CONFIG.glob("*.yaml")}
    path = Path(name).expanduser()
    path = path if path.is_file() else ours.get(name.removesuffix(".yaml"), path)
    if not path.is_file():
        raise ValueError(
            f"params_file {path} does not exist; give one of {', '.join(sorted(ours))}, "
            f"or start from a copy of {CONFIG / 'enhance.yaml'}."
        )
    return path


def described(name: str) -> str:
    return PARAMETERS[name].help + (f" One of {', '.join(CHOICES[name])}." if name in CHOICES else "")


def parameter(name: str, text: str) -> ParameterValue | float | bool:
    try:
        value = from_text(name, text)
    except RestoreError as error:
        raise ValueError(str(error)) from None
    # Launch would read text as YAML, and make a number of a file named 1.
    return ParameterValue(value, value_type=str) if isinstance(value, str) else value


def overrides_by_camera(arguments: dict[str, str], cameras: int) -> list[dict]:
    overrides: list[dict] = [{} for _ in range(cameras)]
    for name in OVERRIDES:
        texts = arguments[name].split(",") if name in PER_CAMERA and cameras > 1 else [arguments[name]]
        if len(texts) == 1:
            # A follower with a lock of its own would stop following.
            leader_only = name == "lock_file" and is_on(arguments, "share_correction")
            texts += ["" if leader_only else texts[0]] * (cameras - 1)
        if len(texts) != cameras:
            raise ValueError(f"{name} names {len(texts)} files for {cameras} cameras; give one, or one for each.")
        for own, text in zip(overrides, texts, strict=True):
            own.update({name: parameter(name, text)} if text.strip() else {})
    return overrides


def enhance_nodes(context: LaunchContext) -> list[Node]:
    arguments = context.launch_configurations
    params_file = find_params_file(arguments["params_file"])
    images = arguments["image"].replace(",", " ").split()
    if len(images) > 1:
        images = ["/" + image.lstrip("/") for image in images]
    if not images or len({base_topic(image) for image in images}) < len(images):
        raise ValueError(f"image is '{arguments['image']}'; name each camera's topic once, with commas between.")
    # An empty namespace is the including launch file's, if it has one.
    namespaces = node_namespaces(images) if len(images) > 1 else [""]

    overrides = overrides_by_camera(arguments, len(images))
    clock = {"use_sim_time": True} if is_on(arguments, "use_sim_time") else {}
    roles: list[dict] = [{}] * len(images)
    if is_on(arguments, "share_correction"):
        follower = {"correction_from": f"{namespaces[0]}/restored/correction"}
        roles = [{"share_correction": True}] + [follower] * (len(images) - 1)
    # Asked of ROS, since without RMW_IMPLEMENTATION it takes whichever middleware is installed.
    profile = profile_environment(CONFIG, {**os.environ, "RMW_IMPLEMENTATION": get_rmw_implementation_identifier()})
    return [
        Node(
            package="uw_restore",
            executable="enhance_node",
            name="enhance",
            namespace=namespace,
            remappings=[("image", image)],
            parameters=[each for each in (params_file, own, clock, role) if each],
            additional_env=profile,
            output="screen",
        )
        for image, namespace, own, role in zip(images, namespaces, overrides, roles, strict=True)
    ]


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            DeclareLaunchArgument("image", default_value="image", description="Camera topics, with commas between"),
            DeclareLaunchArgument(
                "params_file",
                default_value=str(CONFIG / "enhance.yaml"),
                description="A parameter file, or pilot or slam",
            ),
            *(DeclareLaunchArgument(name, default_value="", description=described(name)) for name in OVERRIDES),
            *(DeclareLaunchArgument(name, default_value="false", description=text) for name, text in SWITCHES.items()),
            OpaqueFunction(function=ignored_parameters),
            OpaqueFunction(function=enhance_nodes),
        ]
    )
