"""`Settings` as ROS parameters."""

import difflib
import logging
import math
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from uw_restore_core import RestoreError
from uw_restore_ros.settings import CHOICES, PARAMETERS, Settings

logger = logging.getLogger("uw_restore")


def declare_settings(node: Node, remembered: dict[str, Any]) -> Settings:
    """Declare every setting, with the user's start-up values or those of the node's last life, or raise."""
    settings = Settings().updated({name: parameter.value for name, parameter in node._parameter_overrides.items()})
    if any(path and os.path.exists(path) for path in settings.lock_paths):
        settings = replace(settings, locked=True)  # So that the parameter tells the truth, and can unlock.
    settings = settings.updated(remembered)
    for name in PARAMETERS:
        value = getattr(settings, name)
        value = (list(value) or [""]) if isinstance(value, tuple) else value
        node.declare_parameter(name, value, _describe(name), ignore_override=True)
    return settings


def watch_settings(node: Node, settings: Settings, on_change: Callable[[Settings], None]) -> None:
    """Hand over each valid change, and refuse the others with the reason. `on_change` may refuse one too."""

    def check(parameters: list[Parameter]) -> SetParametersResult:
        nonlocal settings
        try:
            changed = settings.updated({parameter.name: parameter.value for parameter in parameters})
            on_change(changed)
        except RestoreError as error:
            return SetParametersResult(successful=False, reason=str(error))
        settings = changed
        return SetParametersResult(successful=True)

    node.add_on_set_parameters_callback(check)


def warn_of_unknown_parameters(node: Node) -> None:
    """ROS drops a misspelt parameter without a word."""
    known = list(node.get_parameters_by_prefix(""))
    for name in node._parameter_overrides.keys() - known:
        guesses = difflib.get_close_matches(name, known, n=1)
        remedy = f"did you mean {guesses[0]}?" if guesses else "see `ros2 param list`."
        logger.warning("Parameter %s is not one of this node's and has no effect; %s", name, remedy)


def _describe(name: str) -> ParameterDescriptor:
    setting = PARAMETERS[name]
    # Without dynamic typing, ROS refuses `ros2 param set /enhance strength 1` for not being 1.0.
    descriptor = ParameterDescriptor(description=setting.help, read_only=not setting.live, dynamic_typing=setting.live)
    low, high = setting.limits
    if name in CHOICES:
        descriptor.additional_constraints = f"One of {', '.join(CHOICES[name])}"
    elif type(setting.default) is int:
        descriptor.integer_range = [IntegerRange(from_value=int(low), to_value=int(high), step=1)]
    elif type(setting.default) is float and math.isinf(high):
        descriptor.additional_constraints = f"{low} or more"
    elif type(setting.default) is float:
        descriptor.floating_point_range = [FloatingPointRange(from_value=float(low), to_value=float(high))]
    return descriptor
