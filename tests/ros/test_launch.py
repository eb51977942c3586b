"""The real `ros2 launch`, on a real `colcon build`."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest

from uw_restore_core import Restorer
from uw_restore_core.look import SETTINGS
from uw_restore_core.media.pixels import decode_image
from uw_restore_ros.dds import profile_variable

# Not `launch`: the checkout's own folder of that name imports as an empty package.
pytest.importorskip("launch_ros", reason="ROS's launch is not installed; it is not on PyPI")
pytestmark = pytest.mark.skipif(
    not (shutil.which("ros2") and shutil.which("colcon")), reason="ros2 and colcon are not both on PATH"
)

PROFILE = profile_variable(os.environ)
CHECKOUT = Path(__file__).parents[2]
NOT_SOURCE = shutil.ignore_patterns(
    ".*", "build", "install", "log", "runs", "demo", "*.egg-info", "__pycache__", "*.so"
)
YOLO_ROS_DOUBLE = """
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, LogInfo
from launch.substitutions import LaunchConfiguration as Value

def generate_launch_description():
    names = ["model", "device", "input_image_topic"]
    report = LogInfo(msg=["detector:", *(part for name in names for part in (" ", Value(name)))])
    return LaunchDescription([*(DeclareLaunchArgument(name, default_value="unset") for name in names), report])
"""


def build(workspace, *options):
    shutil.copytree(CHECKOUT, workspace / "src/uw_restore", ignore=NOT_SOURCE)
    result = subprocess.run(["colcon", "build", *options], cwd=workspace, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return workspace


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return build(tmp_path_factory.mktemp("workspace"))


def launch(bench, workspace, *arguments, **variables):
    """Start as a user who has set no DDS profile, unless `variables` does."""
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_PROFILES_FILE")}
    return bench.run(
        ["bash", "-c", 'source install/local_setup.bash && exec ros2 launch uw_restore "$@"', "bash", *arguments],
        cwd=workspace,
        env={**environment, "ROS_LOG_DIR": str(workspace / "ros_log"), "PYTHONUNBUFFERED": "1", **variables},
        start_new_session=True,
    )


def assert_ctrl_c_ends_cleanly(process, nodes=1):
    os.killpg(process.process.pid, signal.SIGINT)
    assert process.process.wait(40) == 0
    assert process.log.count("process has finished cleanly") == nodes, process.log
    assert "Traceback" not in process.log and "died" not in process.log


def node_environment(process):
    pid = process.log.split("process started with pid [")[1].split("]")[0]
    return Path(f"/proc/{pid}/environ").read_text().split("\0")


@pytest.mark.parametrize("symlinks", [False, True])
def test_launch_restores_frames_and_ends_cleanly(bench, workspace, tmp_path, symlinks):
    workspace = build(tmp_path, "--symlink-install") if symlinks else workspace
    camera, received = bench.publisher(), bench.listen("/restored/image")
    process = launch(bench, workspace, "enhance.launch.py", f"image:={bench.namespace}/camera/image_raw")
    assert bench.restored(camera, received).encoding == "rgb8"
    profile = workspace / "install/uw_restore/share/uw_restore/config/fastdds_localhost.xml"
    assert f"{PROFILE}={profile}" in node_environment(process)
    assert_ctrl_c_ends_cleanly(process)


@pytest.mark.parametrize("section", ["/**", "enhance"])
def test_arguments_beat_the_parameter_file_and_the_users_profile_is_kept(bench, workspace, tmp_path, section):
    params_file = tmp_path / "my params.yaml"
    params_file.write_text(f"{section}:\n  ros__parameters:\n    model: missing.onnx\n    bypass: true\n")
    profile = os.environ[PROFILE]
    camera, received = bench.publisher(), bench.listen("/restored/image")
    arguments = [f"image:={bench.namespace}/camera/image_raw", "model:=retinex", f"params_file:={params_file}"]
    process = launch(bench, workspace, "enhance.launch.py", *arguments, **{PROFILE: profile})
    bench.wait(lambda: "Model retinex" in process.log)
    assert bench.round_trip(camera, received).data == bench.frame().data
    assert f"{PROFILE}={profile}" in node_environment(process)
    assert_ctrl_c_ends_cleanly(process)


def test_share_correction_makes_one_group_of_all(bench, workspace):
    cameras = [bench.publisher(f"{side}/image_raw") for side in ("left", "right")]
    outputs = [bench.listen(f"{side}/restored/image") for side in ("left", "right")]
    images = ",".join(camera.topic_name for camera in cameras)
    process = launch(bench, workspace, "enhance.launch.py", f"image:={images}", "share_correction:=true", "bypass:=1")
    for camera, received in zip(cameras, outputs, strict=True):
        bench.restored(camera, received)
    assert bench.node.count_publishers(f"{bench.namespace}/left/restored/correction") == 1
    assert "bypass:= has no effect" in process.log and process.log.count("has no effect") == 1
    assert_ctrl_c_ends_cleanly(process)


def test_a_killed_or_stopped_node_comes_back_as_it_was_but_not_in_the_next_launch(bench, workspace):
    arguments = "enhance.launch.py", f"ros_namespace:={bench.namespace}", "image:=camera/image_raw"
    camera, received = bench.publisher(), bench.listen()
    process = launch(bench, workspace, *arguments)
    bench.restored(camera, received)
    assert bench.set("strength", 0.5).successful
    for life, number in enumerate([signal.SIGKILL, signal.SIGSTOP], 1):
        os.kill(int(re.findall(r"started with pid \[(\d+)", process.log)[-1]), number)
        bench.wait(lambda life=life: process.log.count("Respawned, with") == life)
        bench.restored(camera, received)
        assert bench.get("strength") == [0.5]
    os.killpg(process.process.pid, signal.SIGINT)
    assert process.process.wait(40) == 0 and process.log.count("is respawned") == 2
    launch(bench, workspace, *arguments)
    bench.restored(camera, received)
    assert bench.get("strength") == [1.0]


def test_a_node_that_cannot_start_says_so_once_and_the_launch_ends_when_none_is_left(bench, workspace):
    camera, received = bench.publisher("down/image_raw"), bench.listen("down/restored/image")
    arguments = "enhance.launch.py", f"image:=/left/a+/right/a,{camera.topic_name}"
    process = launch(bench, workspace, *arguments, "mask:=,/nowhere.png,")
    bench.wait(lambda: "/left/enhance cannot start" in process.log)
    bench.restored(camera, received)
    assert process.log.count("The mask /nowhere.png") == 1
    process = launch(bench, workspace, *arguments, "mask:=/nowhere.png")
    process.process.wait(120)
    assert process.log.count("is not respawned") == process.log.count("process started") == 2


def test_the_last_of_five_tries_has_the_launchs_own_settings(bench, workspace, tmp_path):
    camera, received, mask = bench.publisher(), bench.listen(), tmp_path / "mask.png"
    cv2.imwrite(str(mask), np.full(bench.scene.shape[:2], 255, np.uint8))
    arguments = f"ros_namespace:={bench.namespace}", "image:=camera/image_raw", f"mask:={mask}"
    process = launch(bench, workspace, "enhance.launch.py", *arguments)
    bench.restored(camera, received)
    bench.wait(bench.status)
    mask.unlink()
    os.kill(int(re.findall(r"started with pid \[(\d+)", process.log)[-1]), signal.SIGKILL)
    bench.wait(lambda: "is not respawned" in process.log)
    assert [process.log.count(each) for each in ("is respawned", "Respawned, with", "own settings")] == [5, 4, 1]


def test_a_shipped_file_by_name_with_clarity_and_a_mask_for_each_camera(bench, workspace, tmp_path):
    mask = np.full(bench.scene.shape[:2], 255, np.uint8)
    mask[:, :50] = 0
    cv2.imwrite(str(tmp_path / "left mask.png"), mask)
    cameras = [bench.publisher(f"{side}/image_raw") for side in ("left", "right")]
    outputs = [bench.listen(f"{side}/restored/image") for side in ("left", "right")]
    images = ",".join(camera.topic_name for camera in cameras)
    arguments = [f"image:={images}", "params_file:=enhance", "clarity:=1", f"mask:={tmp_path}/left mask.png,"]
    process = launch(bench, workspace, "enhance.launch.py", *arguments)
    for camera, received, own_mask in zip(cameras, outputs, [mask, None], strict=True):
        expected = Restorer(clarity=1, mask=own_mask)(bench.scene)
        assert cv2.absdiff(decode_image(bench.restored(camera, received)), expected).mean() < 1
    assert_ctrl_c_ends_cleanly(process, nodes=2)


def test_every_field_of_look_is_an_argument_that_reaches_the_node(bench, workspace):
    from rcl_interfaces.srv import GetParameters
    from rclpy.parameter import parameter_value_to_python

    other = {float: lambda default: 0.75, bool: lambda default: not default, str: str}
    look = {name: other[type(each.default)](each.default) for name, each in SETTINGS.items()} | {"cleaner": "cpu"}
    shown = launch(bench, workspace, "enhance.launch.py", "--show-args")
    assert shown.process.wait(120) == 0 and all(each.help in shown.log for each in SETTINGS.values())
    arguments = [f"{name}:={value}" for name, value in look.items()]
    process = launch(bench, workspace, "enhance.launch.py", f"ros_namespace:={bench.namespace}", *arguments)
    values = bench.call(GetParameters, "get_parameters", names=list(look)).values
    assert list(map(parameter_value_to_python, values)) == list(look.values())
    assert_ctrl_c_ends_cleanly(process)


@pytest.mark.parametrize(
    ("argument", "explanation"),
    [
        ("params_file:=/nowhere.yaml", "/nowhere.yaml does not exist"),
        ("image:=/a,/a", "each camera's topic once"),
        ("clarity:=0,5", "Give a number"),
    ],
)
def test_a_bad_argument_is_explained(bench, workspace, argument, explanation):
    process = launch(bench, workspace, "enhance.launch.py", argument)
    assert process.process.wait(40) == 1
    assert explanation in process.log and "Traceback" not in process.log


def test_yolo_launch_hands_the_restored_topic_to_the_detector(bench, workspace, tmp_path):
    for path, text in [
        ("share/ament_index/resource_index/packages/yolo_bringup", ""),
        ("share/yolo_bringup/launch/yolo.launch.py", YOLO_ROS_DOUBLE),
    ]:
        (tmp_path / path).parent.mkdir(parents=True)
        (tmp_path / path).write_text(text)
    prefixes = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("AMENT_PREFIX_PATH")]))
    camera, received = bench.publisher(), bench.listen("/restored/image")
    arguments = [f"image:={camera.topic_name}", "model:=retinex", "yolo_model:=fish.pt", "yolo_device:=cpu"]
    process = launch(bench, workspace, "enhance_yolo.launch.py", *arguments, AMENT_PREFIX_PATH=prefixes)
    bench.round_trip(camera, received)  # A detector's setting may leave the colours as they are.
    assert "detector: fish.pt cpu /restored/image" in process.log
    bench.wait(lambda: "Model retinex" in process.log)  # Launch passes a node's words on later than DDS its frames.
    assert_ctrl_c_ends_cleanly(process)
