"""CameraInfo: where it is looked for, and that it still projects a point onto the same part of a resized frame."""

from types import SimpleNamespace

import numpy as np
import pytest

from uw_restore_core import RestoreError
from uw_restore_core.media.calibration import fit_to_size, info_topics

K = np.array([900.0, 0, 790, 0, 910, 605, 0, 0, 1])
P = np.array([880.0, 0, 800, -88, 0, 880, 600, 0, 0, 0, 1, 0])


def camera_info(width=1600, height=1200, binning=0, window=(0, 0, 0, 0), **matrices):
    roi = SimpleNamespace(**dict(zip(("x_offset", "y_offset", "width", "height"), window, strict=True)))
    matrices = matrices or {"k": K, "p": P}
    return SimpleNamespace(width=width, height=height, binning_x=binning, binning_y=binning, roi=roi, **matrices)


def share_of_frame(info, matrix, point, size):
    """Where the point falls, from 0 at the frame's top left corner to 1 at its bottom right."""
    x, y, depth = matrix.reshape(3, -1) @ point[: matrix.size // 3]
    in_window = np.array([x / depth - info.roi.x_offset, y / depth - info.roi.y_offset])
    return (in_window + 0.5) / max(info.binning_x, 1) / size


@pytest.mark.parametrize("seed", range(20))
def test_a_point_stays_on_the_same_part_of_the_picture(seed):
    random = np.random.default_rng(seed)
    binning, window = int(random.integers(3)), [(0, 0, 0, 0), (101, 63, 800, 600)][seed % 2]
    info = camera_info(binning=binning, window=window)
    frame = tuple(side // max(binning, 1) for side in (window[2] or 1600, window[3] or 1200))
    output, point = tuple(int(side) for side in random.integers(50, 900, 2)), np.r_[random.uniform(-1, 1, 2), 3, 1]
    fitted = fit_to_size(info, frame, output)
    for name in "kp":
        before = share_of_frame(info, getattr(info, name), point, frame)
        np.testing.assert_allclose(share_of_frame(fitted, getattr(fitted, name), point, output), before, atol=1e-9)
    assert (fitted.roi.width or fitted.width) // max(binning, 1) == output[0]
    assert info.width == 1600 and info.k is K


def test_the_baseline_survives_in_ros_1s_spelling_too():
    fitted = fit_to_size(camera_info(K=K, P=P), (800, 600), (400, 300))
    assert (fitted.width, fitted.height, fitted.K[0], fitted.P[3] / fitted.P[0]) == (400, 300, 225, -0.1)


def test_another_shape_is_refused_unless_there_is_no_calibration_to_be_wrong():
    with pytest.raises(RestoreError, match="for 1600x1200, another shape than the 1280x720"):
        fit_to_size(camera_info(), (1280, 720), (1280, 720))
    blank = fit_to_size(camera_info(k=0 * K, p=0 * P), (1280, 720), (640, 360))
    assert (blank.width, blank.height) == (640, 360) and not blank.k.any() and not blank.p.any()


def test_one_without_a_size_is_taken_to_be_for_the_cameras_frames():
    assert fit_to_size(camera_info(0, 0), (1600, 1200), (800, 600)).k[0] == 450


@pytest.mark.parametrize(
    ("image", "info"),
    [
        ("/cam/image_raw/compressed", "/cam/camera_info"),
        ("/airsim/front/Scene", "/airsim/front/Scene/camera_info"),
        ("/restored/image/h264", "/restored/camera_info"),
        ("/cam/h264", "/cam/camera_info"),
        ("/stereo/left_image_raw", "/stereo/left_camera_info"),
        ("/image", "/camera_info"),
        ("cam/image", "cam/camera_info"),
    ],
)
def test_where_drivers_put_it(image, info):
    assert info in info_topics(image) and image not in info_topics(image)
