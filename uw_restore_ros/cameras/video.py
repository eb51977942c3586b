"""The restored picture as H.264 for a thin link, in each of the three types that viewers read."""

import importlib
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from uw_restore_core import RestoreError
from uw_restore_core.planes import Pixels, has_usual_colours
from uw_restore_ros.cameras.topics import TRANSPORTS
from uw_restore_ros.messages import as_rgb, import_message

if TYPE_CHECKING:
    from uw_restore_core.live.encoding import EncodedFrame, LiveEncoder

_TYPES = {"h264": TRANSPORTS["compressed"], "foxglove": TRANSPORTS["foxglove"], "ffmpeg": TRANSPORTS["ffmpeg"]}


class VideoOutput:
    """One encoder feeds them, while any has a subscriber. A type whose package is not installed is left out.

    Args:
        advertise: Makes the publisher of a message class, under the image topic's name and a suffix.
    """

    def __init__(self, advertise: Callable[[type, str], Any]) -> None:
        classes = {name: import_message(kind) for name, kind in _TYPES.items()}
        self._publishers = {name: advertise(kind, name) for name, kind in classes.items() if kind}
        self._viewers = dict.fromkeys(self._publishers, 0)
        self._encoding: Future[Any] | None = None
        self._encoder: LiveEncoder | None = None
        self._bitrate = 0.0
        self._count = 0

    def publish(self, pixels: Pixels, header: Any, seconds: float, bitrate: float) -> None:
        """``seconds`` is by the wall clock, which the link's rate goes by. ``bitrate`` is in Mbit/s."""
        viewers = {name: publisher.get_subscription_count() for name, publisher in self._publishers.items()}
        joined, self._viewers = any(viewers[name] > self._viewers[name] for name in viewers), viewers
        if not any(viewers.values()) or bitrate != self._bitrate:
            self._encoder, self._bitrate = None, bitrate
        if not any(viewers.values()) or (encoder := self._encoder or self._open()) is None:
            return
        if viewers.get("ffmpeg") and not has_usual_colours(pixels):  # Its decoder ignores a stream's colour tags.
            pixels = as_rgb(pixels)
        for frame in encoder.encode(pixels, seconds, key=joined):
            self._count += 1
            for name, publisher in self._publishers.items():
                if viewers[name]:
                    message = publisher.msg_type(**self._fields(name, frame, header, pixels))
                    message.data.frombytes(frame.data)
                    publisher.publish(message)

    def _fields(self, name: str, frame: "EncodedFrame", header: Any, pixels: Pixels) -> dict[str, Any]:
        if name == "h264":
            return {"header": header, "format": "h264"}
        if name == "foxglove":
            return {"timestamp": header.stamp, "frame_id": header.frame_id, "format": "h264"}
        height, width = (side // 2 * 2 for side in pixels.shape[:2])
        # Every release of ffmpeg_image_transport knows the encoder's name. It finds the header again by `pts`, and
        # starts at the first packet with a flag.
        packet = {"encoding": "libx264", "pts": self._count, "flags": int(frame.key)}
        return {"header": header, "width": width, "height": height, **packet}

    def _open(self) -> "LiveEncoder | None":
        """None until PyAV has been imported, on a thread of its own so that the other topics do not wait."""
        if self._encoding is None:
            self._encoding = ThreadPoolExecutor(1).submit(importlib.import_module, "uw_restore_core.live.encoding")
        if not self._encoding.done():
            return None
        try:
            self._encoder = self._encoding.result().LiveEncoder(round(self._bitrate * 1e6), hardware=False)
        except ImportError as error:
            raise RestoreError(f"Publishing H.264 needs PyAV ({error}); run `make robot` again.") from None
        return self._encoder
