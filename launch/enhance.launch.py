"""Restore one camera, or several: ros2 launch uw_restore enhance.launch.py image:=/camera/image_raw"""

import atexit
import os
from pathlib import Path
from typing import Any, List  # noqa: UP035

from ament_index_python.packages import get_package_share_directory
from launch import LaunchContext, LaunchDescription, logging
from launch.actions import DeclareLaunchArgument, ExecuteProcess, LogInfo, OpaqueFunction, TimerAction
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue
from rclpy.utilities import get_rmw_implementation_identifier

from uw_restore_core import RestoreError
from uw_restore_ros.dds import profile_environment
from uw_restore_ros.launch_arguments import PlannedNode, declared_arguments, ignored_arguments, plan_nodes
from uw_restore_ros.unattended.watchdog import CHECK_SECONDS, Watchdog

CONFIG = Path(get_package_share_directory("uw_restore")) / "config"


def warnings(context: LaunchContext) -> list[LogInfo]:
    return [LogInfo(msg=sentence) for sentence in ignored_arguments(context.launch_configurations)]


def typed(parameters: dict) -> dict:
    """Launch would read text as YAML, and make a number of a file named 1."""
    types = {str: str, list: List[str]}  # noqa: UP006 (launch knows no other spelling)
    return {
        name: ParameterValue(value, value_type=types[type(value)]) if type(value) in types else value
        for name, value in parameters.items()
    }


class Unattended:
    """A node that comes back if it ends or hangs. Launch's own `respawn` would restart one that cannot start, too."""

    def __init__(self, planned: PlannedNode, environment: dict[str, str]) -> None:
        self._watchdog = Watchdog()
        atexit.register(self._watchdog.close)
        self.process = self._node = Node(
            package="uw_restore",
            executable="enhance_node",
            name="enhance",
            namespace=planned.namespace,
            remappings=planned.remappings,
            parameters=[each for each in (planned.params_file, typed(planned.parameters)) if each],
            additional_env=environment | self._watchdog.environment,
            output="screen",
            on_exit=self._on_exit,
        )

    def watch(self, context: LaunchContext) -> None:
        """On the event loop itself, so that the launch still ends once it has no process left."""
        pid = (self.process.process_details or {}).get("pid") if self.process else None
        if pid and not context.is_shutdown and (fault := self._watchdog.check(pid)):
            self._say(f"{fault}, and is killed.")
        context.asyncio_loop.call_later(CHECK_SECONDS, self.watch, context)

    def _on_exit(self, event: Any, context: LaunchContext) -> list[TimerAction]:
        self.process, delay = None, self._watchdog.respawn_delay(event.returncode)
        if context.is_shutdown:
            return []
        if delay is None:
            self._say("cannot start, and is not respawned.")
            return []
        self._say("has ended, and is respawned.")
        if self._watchdog.forget_before_last_try():
            self._say("does not start as it was, so it gets the launch's own settings and lock.")
        # The very same command, since the namespaces and remappings of an including launch file are out of scope now.
        command = {"cmd": event.cmd, "cwd": event.cwd, "env": event.env, "prefix": ""}
        self.process = ExecuteProcess(**command, name="enhance_node", output="screen", on_exit=self._on_exit)
        return [TimerAction(period=delay, actions=[self.process])]

    def _say(self, news: str) -> None:
        logging.get_logger("uw_restore").error(f"Node {self._node.node_name.rpartition('>')[2]} {news}")


def enhance_nodes(context: LaunchContext) -> list[Node]:
    # Asked of ROS, since without RMW_IMPLEMENTATION it takes whichever middleware is installed.
    profile = profile_environment(CONFIG, {**os.environ, "RMW_IMPLEMENTATION": get_rmw_implementation_identifier()})
    try:
        nodes = [Unattended(each, profile) for each in plan_nodes(context.launch_configurations, CONFIG)]
    except RestoreError as error:
        raise ValueError(str(error)) from None
    for node in nodes:
        node.watch(context)
    return [node.process for node in nodes]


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
