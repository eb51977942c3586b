"""The messages that a restored bag gains, or has in place of its own."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

from uw_restore_core.errors import RestoreError
from uw_restore_core.frame import Frame
from uw_restore_core.media.calibration import Size, fit_to_size
from uw_restore_core.media.video_codec import VideoEncoder
from uw_restore_core.shrinking import shrunk_size
from uw_restore_tools.bags.cameras import Camera
from uw_restore_tools.bags.frames import BagFrame, Run
from uw_restore_tools.bags.messages import parse, serialize, uncalibrated, with_header_of, with_packet, with_pixels
from uw_restore_tools.bags.records import CAMERA_INFO, Message, Record, Topic


class Rewriter:
    """Turns a run whose frame is restored into the records of the output bag."""

    def __init__(
        self, cameras: Sequence[Camera], in_place: bool, max_height: int, tell: Callable[[str], object]
    ) -> None:
        self._cameras = {camera.name: camera for camera in cameras}
        self._in_place, self._max_height, self._tell = in_place, max_height, cache(tell)
        # By info topic: the size of its camera's last frame, as recorded and as restored.
        self._sizes: dict[str, tuple[Size, Size] | None] = dict.fromkeys(camera.info_name for camera in cameras)
        self._recent_infos: deque[tuple[str, int | None, str]] = deque(maxlen=256)
        self._encoders: dict[tuple[str, str], VideoEncoder] = {}

    def records(self, run: Run) -> Iterator[Record]:
        if run.frame and run.restored:
            self._sizes[self._cameras[run.frame.camera].info_name] = run.frame.size, run.restored.size
        yield from map(self._following_the_frames, run.records) if self._in_place and self._max_height else run.records
        if not (run.frame and run.restored):
            return
        frame, original, camera = run.frame, run.frame.message, self._cameras[run.frame.camera]
        data = serialize(self._restored_fields(frame, run.restored), original)
        if self._in_place:
            yield replace(original, data=data)
            return
        yield replace(original, topic=_added_topic(original.topic, camera.restored_name), data=data)
        if frame.info is None or self._has_info_already(camera, frame):
            return
        try:
            fields = fit_to_size(frame.info.fields, frame.size, run.restored.size)
        except RestoreError as error:
            self._tell(f"{camera.restored_info_name} is left uncalibrated. {camera.info_name}: {error}")
            fields = uncalibrated(frame.info.fields, *run.restored.size)
        data = serialize(with_header_of(fields, frame.fields), frame.info.message)
        yield replace(original, topic=_added_topic(frame.info.message.topic, camera.restored_info_name), data=data)

    def _restored_fields(self, frame: BagFrame, restored: Frame) -> object:
        if frame.codec is None:
            return with_pixels(frame.fields, frame.message.topic, restored.rgb, self._in_place)
        if (key := (frame.camera, frame.codec)) not in self._encoders:
            self._encoders[key] = VideoEncoder(frame.codec)
        return with_packet(frame.fields, self._encoders[key].encode(restored.pixels, frame.key), frame.codec)

    def _following_the_frames(self, record: Record) -> Record:
        """Where shrunk frames replace a camera's own, so must their calibration."""
        if not isinstance(record, Message) or record.topic.kind != CAMERA_INFO or record.topic.name not in self._sizes:
            return record
        with suppress(RestoreError):  # One that is corrupt, or was wrong for the frames before, stays as it was.
            fields = parse(record)
            own = int(fields.width), int(fields.height)
            before, after = self._sizes[record.topic.name] or (own, shrunk_size(*own, self._max_height))
            if before != after:
                return replace(record, data=serialize(fit_to_size(fields, before, after), record))
        return record

    def _has_info_already(self, camera: Camera, frame: BagFrame) -> bool:
        """A camera recorded both raw and compressed gets one info for the two images."""
        key = (camera.restored_info_name, frame.stamp)
        self._recent_infos.append((*key, camera.name))
        first = next(name for info, time, name in self._recent_infos if (info, time) == key)
        return first != camera.name


def _added_topic(like: Topic, name: str) -> Topic:
    """With no recorded QoS a topic plays as reliable, which is how the node publishes and what detectors need."""
    return replace(like, name=name, qos="")
