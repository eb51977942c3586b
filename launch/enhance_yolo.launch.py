"""Feed one camera to yolo_ros, with config/detector.yaml by default. Takes enhance.launch.py's arguments too."""

from pathlib import Path

from ament_index_python.packages import PackageNotFoundError, get_package_share_directory
from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, GroupAction, IncludeLaunchDescription, OpaqueFunction
from launch.launch_description_sources import PythonLaunchDescriptionSource

# yolo_ros's own arguments, which we take with "yolo_" in front.
DETECTOR_ARGUMENTS = {
    "model": ("yolov8m.pt", "The detector's weights"),
    "device": ("cuda:0", "Where the detector runs: cuda:0 or cpu"),
    "threshold": ("0.5", "The least confidence reported"),
}
# What describes the camera or the computer. The rest would give the pilot the detector's picture.
SHARED_WITH_PILOT = (
    *("image_transport", "input_reliability", "colour_matrix", "colour_range", "mask", "borders"),
    *("backend", "use_sim_time"),
)


def launch_file(package: str, name: str) -> PythonLaunchDescriptionSource:
    return PythonLaunchDescriptionSource(str(Path(get_package_share_directory(package)) / "launch" / name))


def detector(context: LaunchContext) -> list[Action]:
    given = context.launch_configurations
    if len(given.get("image", "").replace(",", " ").replace("+", " ").split()) > 1:
        raise ValueError(f"image is '{given['image']}', but one detector reads one camera; give a single topic.")
    try:
        source = launch_file("yolo_bringup", "yolo.launch.py")
    except PackageNotFoundError:
        raise ValueError("yolo_ros is not installed; build github.com/mgonzs13/yolo_ros and source it.") from None
    namespace = given.get("ros_namespace", "").rstrip("/")
    arguments = {name: given[f"yolo_{name}"] for name in DETECTOR_ARGUMENTS}
    arguments["input_image_topic"] = f"{namespace}/restored/image"
    # Not forwarded, because yolo_ros has a `model` argument too.
    return [
        GroupAction(
            [IncludeLaunchDescription(source, launch_arguments=arguments.items())],
            forwarding=False,
            launch_configurations={"ros_namespace": namespace} if namespace else {},
        )
    ]


def pilot(context: LaunchContext) -> list[Action]:
    """A second enhance node, in the namespace `pilot`."""
    given = context.launch_configurations
    if not given["pilot_params_file"]:
        return []
    namespace, image = given.get("ros_namespace", "").rstrip("/"), given.get("image", "image").strip()
    arguments = {name: given[name] for name in SHARED_WITH_PILOT if name in given} | {
        "ros_namespace": f"{namespace}/pilot",
        "image": image if image.startswith("/") else f"{namespace}/{image}",
        "params_file": given["pilot_params_file"],
    }
    include = IncludeLaunchDescription(launch_file("uw_restore", "enhance.launch.py"))
    return [GroupAction([include], forwarding=False, launch_configurations=arguments)]


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            *(
                DeclareLaunchArgument(f"yolo_{name}", default_value=default, description=description)
                for name, (default, description) in DETECTOR_ARGUMENTS.items()
            ),
            DeclareLaunchArgument("params_file", default_value="detector", description="What the detector is fed"),
            DeclareLaunchArgument(
                "pilot_params_file",
                default_value="",
                description="A parameter file, or pilot: also publish that picture, on pilot/restored/image",
            ),
            OpaqueFunction(function=detector),
            OpaqueFunction(function=pilot),
            IncludeLaunchDescription(launch_file("uw_restore", "enhance.launch.py")),
        ]
    )
