"""Settings, topic names and the DDS profiles."""

import dataclasses
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from uw_restore_core import RestoreError
from uw_restore_core.look import SETTINGS, Look
from uw_restore_ros.cameras import topics
from uw_restore_ros.dds import large_frame_advice, profile_environment
from uw_restore_ros.settings import Settings, from_text

CHECKOUT = Path(__file__).parents[2]
CONFIG = CHECKOUT / "config"


def test_the_shipped_file_and_the_reference_give_true_defaults_and_all_of_the_nodes_own():
    defaults = dataclasses.asdict(Settings())
    lists = {name for name, default in defaults.items() if default == ()}  # ROS has no empty list to write.
    shipped = yaml.safe_load((CONFIG / "enhance.yaml").read_text())["/**"]["ros__parameters"]
    rows = re.findall(r"^\| `(\w+)` \| `([^`]+)` \|", (CHECKOUT / "docs/node.md").read_text(), re.M)
    for listed in (shipped, {name: yaml.safe_load(value) for name, value in rows if name in defaults.keys() - lists}):
        assert listed.items() <= defaults.items() and listed.keys() >= defaults.keys() - SETTINGS.keys() - lists


@pytest.mark.parametrize(
    ("name", "look"), [("pilot", {"clarity": 0.5, "denoise": 1.0, "desnow": 1.0}), ("slam", {"clarity": 1.0})]
)
def test_a_preset_differs_from_the_defaults_as_its_scores_assume(name, look):
    preset = yaml.safe_load((CONFIG / f"{name}.yaml").read_text())["/**"]["ros__parameters"]
    assert Settings(**preset) == Settings(**look)


def test_the_limits_are_looks_own():
    assert Settings().updated({"smoothing": 600, "desnow": 1}).controls.look == Look(smoothing=600, desnow=1)


@pytest.mark.parametrize(
    ("name", "text", "meant"),
    [("denoise", " 1", 1.0), ("borders", "False", False), ("cleaner", "1", "1"), ("colour_matrix", "BT.709", "bt709")],
)
def test_a_launch_argument_gets_its_parameters_type(name, text, meant):
    assert repr(from_text(name, text)) == repr(meant)


@pytest.mark.parametrize(
    ("name", "typed", "meant"),
    [
        ("strength", 1, 1.0),
        ("jpeg_quality", 80.0, 80),
        ("bypass", 1, True),
        ("input_reliability", "Best-Effort", "best_effort"),
        ("partners", "/right/image, /down/image", ("/right/image", "/down/image")),
        ("partners", [""], ()),
        ("partners", None, ()),
    ],
)
def test_values_as_users_type_them(name, typed, meant):
    value = getattr(Settings().updated({name: typed}), name)
    assert value == meant and type(value) is type(meant)


@pytest.mark.parametrize(
    "values",
    [
        {"strength": float("nan")},
        {"strength": True},
        {"strength": "0,5"},
        {"smoothing": -1},
        {"bypass": "false"},
        {"backend": "cuda"},
        {"model": 3},
        {"locked": None},
        {"clarity": 2},
        {"lock_file": "dive.mcap"},
        {"max_height": 1},
        {"bitrate": 0},
        {"partners": [1, 2]},
        {"partner_masks": ["a.png", "b.png"], "partners": ["/right"]},
        {"partner_lock_files": ["a.png"], "partners": ["/right"]},
        {"share_correction": True, "correction_from": "/left/restored/correction"},
    ],
)
def test_a_bad_value_is_refused_by_name(values):
    with pytest.raises(RestoreError, match=next(iter(values))):
        Settings().updated(values)


def test_every_camera_gets_a_namespace_of_its_own():
    images = ["/left/image_raw/compressed", "/stereo/a", "/stereo/b", "/image"]
    assert topics.node_namespaces(images) == ["/left", "/stereo/a", "/stereo/b", "/image"]


@pytest.mark.parametrize(
    ("topic", "existing", "remedy"),
    [
        ("/cam/image", ["/cam/image/compressed"], "image:=/cam/image/compressed"),
        ("/cam/image/compressed", ["/cam/image"], "image:=/cam/image "),
        ("/cam/image", ["/cam/image/ffmpeg"], "image:=/cam/image/ffmpeg"),
        ("/cam/image", [], "ROS_DOMAIN_ID"),
    ],
)
def test_a_missing_publisher_comes_with_the_likely_remedy(topic, existing, remedy):
    assert remedy in topics.find_wiring_fault(topic, topics.RAW_TYPE, False, [], existing)


@pytest.mark.parametrize(
    ("environment", "transports"),
    [
        ({}, ["SHM", "UDPv4"]),
        ({"ROS_LOCALHOST_ONLY": "0", "ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET"}, ["SHM", "UDPv4"]),
        ({"ROS_LOCALHOST_ONLY": "1"}, ["SHM"]),
        ({"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}, ["SHM"]),
    ],
)
def test_the_profile_reaches_other_hosts_unless_ros_is_told_not_to(environment, transports):
    profile = ElementTree.parse(profile_environment(CONFIG, environment)["FASTRTPS_DEFAULT_PROFILES_FILE"])
    types = {each.findtext("{*}transport_id"): each.findtext("{*}type") for each in profile.iterfind(".//{*}type/..")}
    assert [types[each.text] for each in profile.iterfind(".//{*}userTransports/*")] == transports
    assert int(profile.findtext(".//{*}segment_size")) > 3840 * 2160 * 3


@pytest.mark.parametrize("name", ["fastdds.xml", "fastdds_localhost.xml"])
def test_the_lease_is_short_but_outlasts_a_few_lost_announcements(name):
    profile = ElementTree.parse(CONFIG / name)
    lease, announcement = (
        int(duration.findtext("{*}sec")) + int(duration.findtext("{*}nanosec", "0")) / 1e9
        for duration in (profile.find(".//{*}leaseDuration"), profile.find(".//{*}leaseAnnouncement"))
    )
    assert 5 * announcement < lease <= 3


@pytest.mark.parametrize("variable", ["FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"])
def test_the_users_own_profile_is_left_alone(variable):
    assert profile_environment(CONFIG, {variable: "mine.xml"}) == {}


@pytest.mark.parametrize(("distro", "prefix"), [("humble", "FASTRTPS"), ("jazzy", "FASTRTPS"), ("lyrical", "FASTDDS")])
def test_each_distribution_gets_the_one_variable_that_it_reads(distro, prefix):
    assert list(profile_environment(CONFIG, {"ROS_DISTRO": distro})) == [f"{prefix}_DEFAULT_PROFILES_FILE"]


@pytest.mark.parametrize(
    ("distro", "variable", "value", "profile"),
    [
        ("humble", "ROS_LOCALHOST_ONLY", "1", "fastdds_localhost.xml"),
        ("humble", "ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST", "fastdds.xml"),
        ("jazzy", "ROS_LOCALHOST_ONLY", "1", "fastdds_localhost.xml"),
        ("jazzy", "ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST", "fastdds_localhost.xml"),
        ("kilted", "ROS_LOCALHOST_ONLY", "1", "fastdds.xml"),
        ("lyrical", "ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST", "fastdds_localhost.xml"),
    ],
)
def test_a_localhost_variable_counts_only_where_ros_heeds_it(distro, variable, value, profile):
    (path,) = profile_environment(CONFIG, {"ROS_DISTRO": distro, variable: value}).values()
    assert Path(path).name == profile


def test_cyclone_gets_its_own_profile_unless_the_user_has_one():
    cyclone = {"RMW_IMPLEMENTATION": "rmw_cyclonedds_cpp", "FASTRTPS_DEFAULT_PROFILES_FILE": "unused.xml"}
    ((name, uri),) = profile_environment(CONFIG, cyclone).items()
    profile = ElementTree.parse(uri.removeprefix("file://"))
    assert name == "CYCLONEDDS_URI" and profile.findtext(".//{*}MaxMessageSize") == "65500B"
    assert profile.find(".//{*}SocketReceiveBufferSize").attrib == {"max": "16MB"}
    assert profile_environment(CONFIG, cyclone | {name: "mine.xml"}) == {}
    assert profile_environment(CONFIG, {"RMW_IMPLEMENTATION": "rmw_zenoh_cpp"}) == {}


@pytest.mark.parametrize("middleware", ["fastrtps", "cyclonedds", "zenoh", "connextdds"])
def test_advice_on_lost_frames_names_the_middleware_in_use_and_no_other(middleware):
    advice = large_frame_advice(f"rmw_{middleware}_cpp", {"ROS_DISTRO": "jazzy"}).lower()
    assert [name for name in ("fastrtps", "cyclonedds", "zenoh", "connextdds") if name in advice] == [middleware]
