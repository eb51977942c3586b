"""Launch arguments as users type them, and the real node started with what they ask for."""

from pathlib import Path

import pytest

from uw_restore_core import RestoreError
from uw_restore_core.look import SETTINGS
from uw_restore_ros.launch_arguments import declared_arguments, ignored_arguments, plan_nodes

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


@pytest.mark.parametrize("masks", ["l.png,,d.png", "l.png+,d.png", "l.png, ,d.png"])
def test_plus_joins_a_group_and_files_follow_the_cameras_order(masks):
    pair, down = plan(image="/left/a + right/a,/down/a", mask=masks, lock_file="l.json,r.json,c++/d.json")
    assert (pair.namespace, pair.remappings, down.namespace) == ("/left", [("image", "/left/a")], "/down")
    own = {"mask": "l.png", "lock_file": "l.json"}
    assert pair.parameters == own | {"partners": ["/right/a"], "partner_lock_files": ["r.json"]}
    assert down.parameters == {"mask": "d.png", "lock_file": "c++/d.json"}


def test_share_correction_makes_one_group_of_all_with_one_mask_each_and_one_lock():
    (node,) = plan(image="/left/a, right/a,/down/a", mask="dome.png", lock_file="dive.json", share_correction="true")
    partners = {"partners": ["/right/a", "/down/a"], "partner_masks": ["dome.png"] * 2}
    assert node.parameters == partners | {"mask": "dome.png", "lock_file": "dive.json", "share_correction": True}


def test_partners_of_two_groups_that_share_a_namespace_publish_apart():
    first, second = plan(image="/l/a+/r/a,/l/b+/r/b")
    assert first.remappings[1:] == [("/r/restored/image", "/r/a/restored/image")]
    assert second.remappings[1:] == [("/r/restored/image", "/r/b/restored/image")]


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("bypass", "in params_file"),
        ("partners", "with +"),
        ("param_file", "params_file:="),
        ("config", "params_file:="),
    ],
)
def test_an_argument_that_would_be_ignored_is_noticed(name, remedy):
    (sentence,) = ignored_arguments(DEFAULTS | {name: "1", "yolo_model": "a.pt", "ros_namespace": "/rov"})
    assert sentence.startswith(f"{name}:= has no effect") and remedy in sentence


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
        ("image", "/a+/a/compressed"),
        ("image", "/a+"),
        ("max_height", "1"),
    ],
)
def test_a_bad_argument_is_named(name, text):
    with pytest.raises(RestoreError, match=name):
        plan(**{name: text})
