"""enhance_yolo.launch.py, in an install space of links that needs no build, with a stand-in for yolo_ros."""

import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

from uw_restore_core import Restorer
from uw_restore_core.media.pixels import decode_image

pytest.importorskip("launch_ros", reason="ROS's launch is not installed; it is not on PyPI")

CHECKOUT = Path(__file__).parents[2]
NO_DETECTOR = "from launch import LaunchDescription as generate_launch_description"


@pytest.fixture
def launch(bench, tmp_path):
    from uw_restore_ros.demo.rig import ENHANCE_NODE

    files = {
        "share/ament_index/resource_index/packages/uw_restore": "",
        "share/ament_index/resource_index/packages/yolo_bringup": "",
        "share/yolo_bringup/launch/yolo.launch.py": NO_DETECTOR,
        "lib/uw_restore/enhance_node": f'#!/bin/sh\nexec {" ".join(ENHANCE_NODE)} "$@"',
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    (tmp_path / "share/uw_restore").symlink_to(CHECKOUT)
    started = []

    def start(*arguments):
        prefixes = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("AMENT_PREFIX_PATH")]))
        command = [sys.executable, "-c", "import sys, ros2cli.cli; sys.exit(ros2cli.cli.main())", "launch"]
        command += ["uw_restore", "enhance_yolo.launch.py", f"ros_namespace:={bench.namespace}", *arguments]
        environment = {**os.environ, "AMENT_PREFIX_PATH": prefixes, "ROS_LOG_DIR": str(tmp_path / "log")}
        environment["PYTHONUNBUFFERED"] = "1"
        started.append(bench.run(command, env=environment, start_new_session=True))
        return started[-1]

    yield start
    for each in started:
        if each.process.poll() is None:
            os.killpg(each.process.pid, signal.SIGINT)
            each.process.wait(60)


def test_the_detector_gets_its_own_picture_and_the_pilot_the_full_one(bench, launch):
    camera, fed, shown = bench.publisher(), bench.listen(), bench.listen("pilot/restored/image")
    process = launch("image:=camera/image_raw", "pilot_params_file:=enhance", "backend:=onnxruntime")
    settings = yaml.safe_load((CHECKOUT / "config/detector.yaml").read_bytes())["/**"]["ros__parameters"]
    for_detector = Restorer(backend="onnxruntime", **settings)(bench.scene)
    for_pilot = Restorer(backend="onnxruntime")(bench.scene)

    def distance(message, wanted):
        return np.abs(decode_image(message).astype(int) - wanted).mean()

    bench.wait(lambda: process.check_alive() or process.log.count("on onnxruntime:") == 2)
    seen = bench.restored(camera, shown)
    assert distance(seen, for_pilot) < 1 and distance(seen, for_detector) > 10
    bench.wait(lambda: distance(bench.round_trip(camera, fed), for_detector) < 1)


@pytest.mark.parametrize("image", ["/left,/right", "/left+/right"])
def test_several_cameras_are_refused(launch, image):
    process = launch(f"image:={image}")
    assert process.process.wait(120) != 0
    assert "one detector reads one camera" in process.log
