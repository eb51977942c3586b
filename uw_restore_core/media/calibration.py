"""Where a camera's CameraInfo is, and what it says of a frame of another size.

Messages are read by field name, so rclpy's and rosbags' both fit. ROS 1 spells K and P in capitals.
"""

import copy
import re
from typing import Any

import numpy as np

from uw_restore_core.errors import RestoreError

Size = tuple[int, int]

_TRANSPORT = re.compile(r"(?<=.)/(compressed|ffmpeg|foxglove|h264|h265)$")
_IMAGE_WORDS = re.compile(r"image(_(raw|rect|color|mono))*")
_SHAPE_TOLERANCE = 0.01  # 848x480 is sold as 16:9.


def without_transport(image_topic: str) -> str:
    return _TRANSPORT.sub("", image_topic)


def info_topics(image_topic: str) -> list[str]:
    """Where drivers put it, surest first: below the image, under a name like the image's, and beside it."""
    folder, slash, name = without_transport(image_topic).rpartition("/")
    names = [f"{name}/camera_info", f"{name}_camera_info", _IMAGE_WORDS.sub("camera_info", name), "camera_info"]
    return list(dict.fromkeys(folder + slash + each for each in names if each != name))


def fit_to_size(info: Any, frame_size: Size, output_size: Size) -> Any:
    """A copy that is true of the camera's frame once that is scaled to ``output_size``. Sizes are width and height.

    Raises:
        RestoreError: It describes a frame of another shape. The camera has cropped it, and nothing says where.
    """
    info = copy.deepcopy(info)
    k, p = ("k", "p") if hasattr(info, "k") else ("K", "P")
    if not info.width or not info.height:
        info.width, info.height = frame_size
        info.binning_x = info.binning_y = 0
    # Width and height are the sensor's: a window or binning explains a smaller frame without any rescaling.
    roi = info.roi
    width = max((roi.width or info.width) // max(info.binning_x, 1), 1)
    height = max((roi.height or info.height) // max(info.binning_y, 1), 1)
    stretch = frame_size[0] * height / (frame_size[1] * width)
    if np.any(getattr(info, k)) and abs(stretch - 1) > max(_SHAPE_TOLERANCE, 1 / min(frame_size)):
        raise RestoreError(
            f"The calibration is for {width}x{height}, another shape than the {frame_size[0]}x{frame_size[1]} frames. "
            "Calibrate the camera in this mode."
        )
    if (width, height) == tuple(output_size):
        return info

    across, down = output_size[0] / width, output_size[1] / height
    left, top = roi.x_offset * across, roi.y_offset * down
    # Pixel centres are at whole numbers, so scaling is about (-0.5, -0.5). The window's corner has to be rounded.
    scaling = np.array(
        [[across, 0, (across - 1) / 2 + round(left) - left], [0, down, (down - 1) / 2 + round(top) - top], [0, 0, 1]]
    )
    for name in (k, p):
        setattr(info, name, (scaling @ np.reshape(getattr(info, name), (3, -1))).ravel())
    info.width, roi.width, roi.x_offset = round(info.width * across), round(roi.width * across), round(left)
    info.height, roi.height, roi.y_offset = round(info.height * down), round(roi.height * down), round(top)
    return info
