"""Camera, enhance node and the example detector, each in its own process but the first."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples/yolo_detector.py"
# An untrained network built from its description: nothing is downloaded.
MAKE_WEIGHTS = (
    "import sys, torch, ultralytics; torch.manual_seed(0); ultralytics.YOLO('yolov8n.yaml').save(sys.argv[1])"
)


@pytest.mark.skipif(not importlib.util.find_spec("ultralytics"), reason="the optional Ultralytics is not installed")
@pytest.mark.skipif(not importlib.util.find_spec("cv_bridge"), reason="cv_bridge is not installed")
def test_the_detector_annotates_restored_frames(bench, tmp_path):
    from uw_restore_core.media.pixels import decode_image
    from uw_restore_core.media.reef import render_scene
    from uw_restore_ros.demo.rig import ros_arguments

    offline = {**os.environ, "YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "YOLO_CONFIG_DIR": str(tmp_path)}
    weights = tmp_path / "untrained.pt"
    subprocess.run([sys.executable, "-c", MAKE_WEIGHTS, weights], env=offline, cwd=tmp_path, check=True)
    camera, restored, annotated = bench.publisher(), bench.listen(), bench.listen("detections/image")
    bench.start({"smoothing": 0})
    frame = bench.frame(render_scene(640, 480))
    expected = decode_image(bench.restored(camera, restored, frame))

    arguments = ros_arguments({"__ns": bench.namespace}, {"weights": weights, "confidence": "0.000001"})
    detector = bench.run([sys.executable, EXAMPLE, *arguments], env=offline, cwd=tmp_path)
    bench.film(camera, lambda: detector.check_alive() or annotated, frame)

    assert annotated[0].header in [each.header for each in restored]
    # Boxes cover a part; the rest is the restored frame, with its channels in the right order.
    untouched = (decode_image(annotated[0]) == expected).all(axis=2).mean()
    assert 0.05 < untouched < 1
    assert detector.stop() == 0 and "Traceback" not in detector.log
