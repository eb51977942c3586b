"""Launch arguments as users type them, and the real node started with what they ask for."""

from pathlib import Path

import pytest

from uw_restore_core import RestoreError
from uw_restore_core.look import SETTINGS
from uw_restore_ros.launch_arguments import declared_arguments, ignored_parameters, plan_nodes

CONFIG = Path(__file__).parents[2] / "config"
DEFAULTS = {name: default for name, (default, _) in declared_arguments(CONFIG).items()}


def plan(**given):
    return plan_nodes(DEFAULTS | given, CONFIG)


def test_every_field_of_look_is_an_argument_that_beats_the_file_in_the_real_node(bench):
    from rcl_interfaces.srv import GetParameters
    from rclpy.parameter import parameter_value_to_python

    other = {float: lambda default: 0.75, bool: lambda default: not default, str: str}
    look = {name: other[type(each.default)](each.default) for name, each in SETTINGS.items()} | {"cleaner": "cpu"}
    del look["clarity"]
    assert DEFAULTS.keys() >= SETTINGS.keys()
    (node,) = plan(params_file="pilot", **{name: str(value) for name, value in look.items()})
    overrides = [word for name, value in node.parameters.items() for word in ("-p", f"{name}:={value}")]
    bench.start(extra=["--params-file", node.params_file, *overrides])
    values = bench.call(GetParameters, "get_parameters", names=[*look, "clarity"]).values
    assert list(map(parameter_value_to_python, values)) == [*look.values(), 0.5]


def test_several_cameras_have_their_own_masks_and_follow_the_first():
    left, right = plan(image="/left/a, right/a", mask="l.png,", lock_file="dive.json", share_correction="true")
    assert (left.namespace, right.namespace, right.image) == ("/left", "/right", "/right/a")
    assert left.parameters == {"mask": "l.png", "lock_file": "dive.json", "share_correction": True}
    assert right.parameters == {"correction_from": "/left/restored/correction"}


def test_a_parameter_that_is_no_argument_is_noticed():
    assert ignored_parameters(DEFAULTS | {"bypass": "true", "yolo_model": "a.pt"}) == ["bypass"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("denoise", "0,5"),
        ("desnow", "2"),
        ("smoothing", "nan"),
        ("borders", "maybe"),
        ("colour_range", "tv"),
        ("use_sim_time", "on"),
        ("params_file", "/nowhere.yaml"),
        ("image", "/a,/a"),
    ],
)
def test_a_bad_argument_is_named(name, text):
    with pytest.raises(RestoreError, match=name):
        plan(**{name: text})
