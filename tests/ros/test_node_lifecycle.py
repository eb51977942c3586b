"""Starting, stopping, and keeping the picture when the back end cannot."""

import signal

import pytest

pytest.importorskip("rclpy", reason="ROS 2 is not installed; `make test` brings rclpy")

from diagnostic_msgs.msg import DiagnosticStatus


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signals_end_the_node_cleanly_however_many_come(bench, number):
    camera, received = bench.publisher(), bench.listen()
    node = bench.start()
    bench.restored(camera, received)
    bench.wait(lambda: node.process.poll() is not None, lambda: node.process.send_signal(number))
    assert node.process.returncode == 0 and "Traceback" not in node.log


def test_ctrl_c_does_not_wait_for_an_engine_build(bench, tmp_path):
    (tmp_path / "building").touch()
    node = bench.start_scripted(tmp_path)
    bench.wait(lambda: "Reading" in node.log)
    assert node.stop() == 0 and "Traceback" not in node.log


@pytest.mark.parametrize(
    ("parameters", "remaps", "explanation"),
    [
        ({"model": "/nowhere/model.onnx"}, {}, "/nowhere/model.onnx"),
        ({"mask": "/nowhere/mask.png"}, {}, "/nowhere/mask.png"),
        ({"use_sim_time": 1}, {}, "use_sim_time"),
        ({"strength": 50}, {}, "strength is 50. Give a number from 0.0 to 1.0"),
        ({"correction_from": "not a topic"}, {}, "correction_from is 'not a topic'"),
        ({"qos_overrides./out.publisher.reliability": "sure"}, {"restored/image": "/out"}, "qos_overrides"),
        ({"qos_overrides./in.subscription.depth": "deep"}, {"image": "/in"}, "qos_overrides"),
        ({"correction_from": "camera/image_raw"}, {}, "one of this camera's own topics"),
        ({"correction_from": "restored/image"}, {}, "one of this camera's own topics"),
        ({}, {"image": "restored/image"}, "both input and output"),
        ({}, {"image": "/bad name"}, "check the arguments"),
    ],
)
def test_a_start_up_fault_ends_the_node_with_a_sentence(bench, parameters, remaps, explanation):
    node = bench.start(parameters, remaps)
    assert node.process.wait(40) == 1
    assert explanation in node.log and "Traceback" not in node.log


def test_the_pilot_never_loses_the_picture(bench, tmp_path):
    camera, received, raw = bench.publisher(), bench.listen(), bench.frame().data
    (tmp_path / "building").touch()
    node = bench.start_scripted(tmp_path)
    for fault, level, explanation in [
        ("building", DiagnosticStatus.WARN, "while the model loads"),
        ("broken", DiagnosticStatus.ERROR, "CUDA error 719"),
        ("hung", DiagnosticStatus.WARN, "is taking over"),
    ]:
        (tmp_path / fault).touch()
        assert bench.film(camera, lambda text=explanation: bench.status(text)).level == level
        assert bench.round_trip(camera, received).data == raw
        (tmp_path / fault).unlink()
        bench.restored(camera, received)
    stamps = [(each.header.stamp.sec, each.header.stamp.nanosec) for each in received]
    assert stamps == sorted(set(stamps))
    assert node.stop() == 0 and "two threads" not in node.log
