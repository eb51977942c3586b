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
from uw_restore_ros.dds import profile_environment
from uw_restore_ros.launch_arguments import declared_arguments, ignored_parameters, plan_nodes

CONFIG = Path(get_package_share_directory("uw_restore")) / "config"


def warnings(context: LaunchContext) -> list[LogInfo]:
    return [
        LogInfo(msg=f"{name}:= has no effect on the enhance node. Set it in params_file, or with `ros2 param set`.")
        for name in ignored_parameters(context.launch_configurations)
    ]


def typed(parameters: dict) -> dict:
    """Launch would read text as YAML, and make a number of a file named 1."""
    return {
        name: ParameterValue(value, value_type=str) if isinstance(value, str) else value
        for name, value in parameters.items()
    }


def enhance_nodes(context: LaunchContext) -> list[Node]:
    try:
        nodes = plan_nodes(context.launch_configurations, CONFIG)
    except RestoreError as error:
        raise ValueError(str(error)) from None
    # Asked of ROS, since without RMW_IMPLEMENTATION it takes whichever middleware is installed.
    profile = profile_environment(CONFIG, {**os.environ, "RMW_IMPLEMENTATION": get_rmw_implementation_identifier()})
    return [
        Node(
            package="uw_restore",
            executable="enhance_node",
            name="enhance",
            namespace=node.namespace,
            remappings=[("image", node.image)],
            parameters=[each for each in (node.params_file, typed(node.parameters)) if each],
            additional_env=profile,
            output="screen",
        )
        for node in nodes
    ]


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            *(
                DeclareLaunchArgument(name, default_value=default, description=description)
                for name, (default, description) in declared_arguments(CONFIG).items()
            ),
            OpaqueFunction(function=warnings),
            OpaqueFunction(function=enhance_nodes),
        ]
    )
