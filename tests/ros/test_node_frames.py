"""What comes out of the node for what goes in."""

import array
import os

import cv2
import numpy as np
import pytest

pytest.importorskip("rclpy", reason="ROS 2 is not installed; `make test` brings rclpy")

from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.qos import DurabilityPolicy
from rclpy.serialization import serialize_message
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from uw_restore_core import Restorer
from uw_restore_core.media.pixels import decode_compressed, decode_image
from uw_restore_core.media.reef import render_scene
from uw_restore_ros.messages import compressed_message, nanoseconds

ORANGE = (200, 120, 40)


def image(encoding, rows, width=8, height=6, padding=0, **fields):
    rows = np.pad(rows.reshape(len(rows), -1).view(np.uint8), ((0, 0), (0, padding)))
    data = array.array("B", rows.tobytes())
    return Image(encoding=encoding, width=width, height=height, step=rows.shape[1], data=data, **fields)


def test_frames_come_out_as_the_restorer_makes_them_at_any_size(bench):
    camera, received = bench.publisher(), bench.listen()
    bench.start({"smoothing": 0, "model": "retinex", "backend": "onnxruntime"})
    restorer = Restorer("retinex", "onnxruntime")
    for width, height in [(1920, 1080), (333, 187), (640, 480)]:
        rgb = render_scene(width, height)
        output = bench.restored(camera, received, bench.frame(rgb))
        assert (output.encoding, output.width, output.height, output.step) == ("rgb8", width, height, 3 * width)
        assert output.header.frame_id == "optical"
        assert cv2.absdiff(decode_image(output), restorer(rgb)).max() <= 1


def test_any_camera_encoding_gives_the_same_colour(bench):
    camera, received = bench.publisher(), bench.listen()
    node = bench.start({"strength": 0})
    red, green, blue = ORANGE
    messages = [
        image("bgr8", np.full((6, 8, 3), ORANGE[::-1], np.uint8), padding=5),
        image("8UC3", np.full((6, 8, 3), ORANGE[::-1], np.uint8)),
        image("rgb16", (np.full((6, 8, 3), ORANGE) * 256).astype(">u2"), is_bigendian=1),
        image("bayer_rggb8", np.tile(np.array([[red, green], [green, blue]], np.uint8), (3, 4))),
        image("yuv422_yuy2", np.full((6, 4, 4), (130, 81, 130, 169), np.uint8)),
        image("8UC3", np.full((6, 8, 3), ORANGE[::-1], np.uint8)),
    ]
    for message in messages:
        rgb = decode_image(bench.round_trip(camera, received, message))
        assert np.abs(rgb.astype(int) - ORANGE).max() <= 2, message.encoding
    assert node.log.count("assuming BGR") == 1


def test_bad_frames_are_dropped_counted_and_explained_once(bench):
    camera, received = bench.publisher(), bench.listen()
    node = bench.start()
    depth = image("16UC1", np.zeros((6, 8), np.uint16))
    status = bench.film(camera, lambda: bench.status("'16UC1' is a depth image"), depth)
    assert status.level == DiagnosticStatus.ERROR and int(status.figures["frames_dropped"]) > 0
    short = image("rgb8", np.zeros((5, 8, 3), np.uint8))
    bench.film(camera, lambda: bench.status("needs 144 bytes but has 120"), short)
    assert not received

    serialized = serialize_message(bench.frame())
    for garbled in (serialized[:200], serialized.replace(b"rgb8", b"\xff\xfe\xfd\xfc")):
        camera.publish(garbled)
        bench.restored(camera, received)
    assert node.log.count("depth image") == 1 and node.log.count("needs 144 bytes") == 1


def test_what_is_assumed_of_16_bit_words_and_spare_bytes_is_said_once(bench):
    camera, received = bench.publisher(), bench.listen()
    node = bench.start({"bypass": True})
    twelve_bits = image("rgb16", np.rint(np.full((6, 8, 3), ORANGE) / 255 * 4095).astype("<u2"))
    oversized = image("rgb8", np.full((7, 8, 3), ORANGE, np.uint8))
    for message in [twelve_bits, oversized] * 2:
        assert (decode_image(bench.round_trip(camera, received, message)) == ORANGE).all()
    assert node.log.count("assumed to hold 12 bits") == node.log.count("needs 144 bytes but has 168") == 1


@pytest.mark.parametrize(
    ("output", "folder"), [("restored/image", "restored"), ("out/rgb", "out"), ("camera/image", "camera/image")]
)
def test_mono_and_compare_each_wake_the_node_and_follow_the_output(bench, output, folder):
    camera, restored = bench.publisher(), Restorer()(bench.scene)
    bench.start({"smoothing": 0}, {"restored/image": output})
    for name, encoding, expected in [
        ("image_mono", "mono8", cv2.cvtColor(restored, cv2.COLOR_RGB2GRAY)[..., None]),
        ("compare", "rgb8", np.hstack([bench.scene[:, :80], restored[:, 80:]])),
    ]:
        views = []
        viewer = bench.node.create_subscription(Image, f"{folder}/{name}", views.append, 5)
        bench.film(camera, lambda v=views, e=expected: v and np.abs(decode_image(v[-1]).astype(int) - e).max() <= 1)
        assert (views[-1].encoding, views[-1].header.frame_id) == (encoding, "optical")
        bench.node.destroy_subscription(viewer)
        bench.wait(lambda: camera.get_subscription_count() == 0)


def test_zero_repeated_and_backward_stamps_are_kept(bench):
    camera, received = bench.publisher(), bench.listen()
    bench.start()
    bench.restored(camera, received)
    message = bench.frame()
    for number, seconds in enumerate([0, 0, 50, 50, 20, -3]):
        message.header.stamp.sec, message.header.frame_id = seconds, f"frame {number}"
        (output, *_) = bench.wait(
            lambda: [each for each in received if each.header == message.header], lambda: camera.publish(message)
        )
        assert output.data != message.data


@pytest.mark.parametrize(
    ("remapped_to", "transport", "published_on"),
    [
        ("cam/image_raw", "compressed", "cam/image_raw/compressed"),
        ("cam/image_raw/compressed", "raw", "cam/image_raw/compressed"),
        ("cam/jpeg", "compressed", "cam/jpeg"),
    ],
)
def test_compressed_and_camera_info_follow_the_remapped_image(bench, remapped_to, transport, published_on):
    camera = bench.publisher(published_on, CompressedImage)
    latched_info = bench.publisher("cam/camera_info", CameraInfo, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    latched_info.publish(CameraInfo(width=160, height=120, distortion_model="equidistant"))
    received = bench.listen("out/rgb/compressed", CompressedImage)
    infos = bench.listen("out/camera_info", CameraInfo)
    node = bench.start(
        {"image_transport": transport, "strength": 0}, {"image": remapped_to, "restored/image": "out/rgb"}
    )
    message = compressed_message(bench.scene, bench.frame().header)
    corrupt = CompressedImage(format="jpeg", data=message.data[:700])
    bench.film(camera, lambda: "corrupt or cut short" in node.log, corrupt)

    output = bench.round_trip(camera, received, message)
    assert output.format == "rgb8; jpeg compressed bgr8"
    assert cv2.PSNR(decode_compressed(output), bench.scene) > 30
    bench.film(camera, lambda: infos and infos[-1].distortion_model == "equidistant", message)
    assert f"{bench.namespace}/cam/camera_info" in node.log


def test_one_camera_info_a_frame_and_none_is_waited_for(bench):
    camera, received, infos = bench.publisher(), bench.listen(), bench.listen("restored/camera_info", CameraInfo)
    bench.start()
    bench.film(camera, lambda: received and infos)
    assert (infos[0].width, infos[0].height) == (160, 120) and not infos[0].k.any()

    calibrations = bench.publisher("camera/camera_info", CameraInfo)
    calibration = CameraInfo(width=320, height=240, k=[300.0, 0.0, 160.0, 0.0, 300.0, 120.0, 0.0, 0.0, 1.0])
    bench.wait(calibrations.get_subscription_count)
    bench.film(camera, lambda: calibrations.publish(calibration) or infos[-1].k.any())
    outputs = [bench.round_trip(camera, received) for _ in range(5)]
    bench.wait(lambda: nanoseconds(infos[-1].header.stamp) >= nanoseconds(outputs[-1].header.stamp))
    for output in outputs:
        (info,) = [each for each in infos if each.header == output.header]
        assert info.k.tolist() == [150, 0, 79.75, 0, 150, 59.75, 0, 0, 1] and info.width == 160


def test_an_output_beside_the_camera_does_not_feed_its_camera_info(bench):
    camera, infos = bench.publisher(), bench.listen("camera/image_restored/camera_info", CameraInfo)
    node = bench.start(remaps={"restored/image": "camera/image_restored"})
    bench.film(camera, lambda: infos)
    assert bench.node.count_publishers(f"{bench.namespace}/camera/camera_info") == 0
    assert "shares the camera's namespace" in node.log


def test_the_output_can_take_the_name_that_the_input_was_remapped_from(bench):
    camera, received, infos = bench.publisher(), bench.listen("image"), bench.listen("camera_info", CameraInfo)
    bench.start(remaps={"restored/image": "image"})
    bench.film(camera, lambda: received and infos)
    assert bench.node.count_publishers(camera.topic_name) == 1


def test_output_reads_through_cv_bridge(bench):
    cv_bridge = pytest.importorskip("cv_bridge", reason="cv_bridge is not installed")
    camera, received = bench.publisher(), bench.listen()
    bench.start({"bypass": True})
    rgb = render_scene(333, 187)
    output = bench.round_trip(camera, received, bench.frame(rgb))
    np.testing.assert_array_equal(cv_bridge.CvBridge().imgmsg_to_cv2(output, "bgr8"), rgb[..., ::-1])


def test_the_node_needs_neither_cv_bridge_nor_torch(bench, tmp_path):
    for name in ("cv_bridge", "torch", "pycuda"):
        (tmp_path / f"{name}.py").write_text(f"import os\nprint('{name} was imported', flush=True)\nos._exit(3)\n")
    camera, received = bench.publisher(), bench.listen()
    search_path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    node = bench.start(env={**os.environ, "PYTHONPATH": search_path})
    bench.restored(camera, received)
    assert node.stop() == 0
