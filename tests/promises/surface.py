"""Describe the public surface of whichever uw_restore is importable, as plain data."""

import inspect
import runpy
import sys
from pathlib import Path
from unittest import mock

import typer


def python_members():
    import uw_restore_core

    restorer = uw_restore_core.Restorer("retinex", "onnxruntime")
    members = {}
    for owner in (restorer, restorer.stream()):
        names = [name for name in dir(owner) if not name.startswith("_")]
        for name in [*names, "__call__", *(["__init__"] if owner is restorer else [])]:
            member = getattr(owner, name)
            parameters = inspect.signature(member).parameters.values() if callable(member) else []
            parameters = [each for each in parameters if each.kind is not each.VAR_KEYWORD]
            described = [each.name if each.default is each.empty else [each.name, each.default] for each in parameters]
            members[f"{type(owner).__name__}.{name}"] = described
    return members


def commands(app, name):
    """Each command's arguments in order, and its flags with their defaults."""

    def walk(command, path):
        for word, child in getattr(command, "commands", {}).items():
            yield from walk(child, f"{path} {word}")
        options = [each for each in command.params if each.param_type_name == "option"]
        arguments = [[each.nargs, each.required] for each in command.params if each not in options]
        flags = {flag: "required" if each.required else str(each.default) for each in options for flag in each.opts}
        yield path, {"arguments": arguments, "flags": flags}

    return dict(walk(typer.main.get_command(app), name))


def launch_arguments(checkout):
    """ROS's launch is not on PyPI, so a recorder stands in for it."""
    modules = [
        *("launch", "launch.actions", "launch.launch_description_sources"),
        *("launch_ros", "launch_ros.actions", "launch_ros.parameter_descriptions"),
        *("ament_index_python", "ament_index_python.packages", "rclpy", "rclpy.utilities"),
    ]
    arguments = {}
    for path in sorted(Path(checkout, "launch").glob("*.launch.py")):
        recorder = mock.MagicMock(get_package_share_directory=lambda package: "share")
        earlier = {name: sys.modules.get(name) for name in modules}
        sys.modules.update(dict.fromkeys(modules, recorder))
        try:
            runpy.run_path(str(path))["generate_launch_description"]()
        finally:
            for name, module in earlier.items():
                sys.modules.pop(name)
                sys.modules.update({name: module} if module else {})
        calls = recorder.DeclareLaunchArgument.call_args_list
        arguments[path.name] = {call.args[0]: call.kwargs["default_value"] for call in calls}
    return arguments
