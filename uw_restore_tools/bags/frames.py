"""A bag's records with its cameras' images decoded."""

import math
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from uw_restore_core.frame import Frame
from uw_restore_core.media.packets import codec_of_message
from uw_restore_core.media.pictures import from_topic
from uw_restore_core.media.pixels import FrameError
from uw_restore_core.media.quirks import AS_TAGGED, Colours, Quirks
from uw_restore_core.media.video_codec import DecodedFrame, TopicConverter, VideoDecoder
from uw_restore_core.planes import Pixels, has_usual_colours
from uw_restore_tools.bags.messages import parse, stamp, to_rgb
from uw_restore_tools.bags.reader import Bag
from uw_restore_tools.bags.records import PICTURES, Message, Record, StorageFile

# Small messages cross threads in runs, since one at a time would cost more than copying them.
_RUN_BYTES, _RUN_RECORDS = 4 * 2**20, 1000
_MOST_AWAITED = 64  # packets; no decoder holds a frame back for as long
_MOST_REORDERED = 16
_BYTES_A_SECOND, _LONGEST_RUN = 2**28, 0.125


class Info(NamedTuple):
    """A CameraInfo."""

    message: Message
    fields: Any


@dataclass(frozen=True, eq=False, kw_only=True)
class BagFrame(Frame):
    """Its ``seconds`` are its stamp, or when it was recorded if the driver sets none."""

    message: Message
    fields: Any
    codec: str | None  # if it came as video
    key: bool
    info: Info | None = None

    @property
    def camera(self) -> str:
        return self.message.topic.name


@dataclass
class Run:
    """Consecutive records of one file, then the camera frame that follows them, if one does.

    Attributes:
        clock: Seconds for timing a wait. They pass as the recorder's do, never backwards, and also with each byte read,
            so that a wait is bounded in memory too.
    """

    file: StorageFile
    records: list[Record]
    frame: BagFrame | None = None
    restored: Frame | None = None
    clock: float = 0.0


class FrameReader:
    """Decodes the cameras as the bag is read.

    Args:
        tell: Is given a sentence for each thing that has to be assumed of a camera.
        in_place: The frames are to replace their messages, which are therefore not among the records.
        planes: Video stays as it was decoded, where that is how a topic's encoder takes it.
    """

    def __init__(
        self,
        bag: Bag,
        camera_names: Collection[str],
        tell: Callable[[str], object],
        in_place: bool = False,
        colours: Colours = AS_TAGGED,
        planes: bool = False,
    ) -> None:
        self.messages = 0
        self.undecodable: Counter[str] = Counter()
        self.first_faults: dict[str, str] = {}
        self.videos: dict[str, VideoTopic] = {}
        self._bag, self._in_place, self._planes = bag, in_place, planes
        self._clock, self._newest = 0.0, 0
        self._quirks = {name: Quirks(partial(_about, name, tell), colours) for name in camera_names}

    def runs(self) -> Iterator[Run]:
        """Every record once. An image that cannot be decoded is counted, and passed on as a plain record."""
        for file in self._bag.files:
            run, size = Run(file, []), 0
            for item in self._items(file):
                if isinstance(item, BagFrame):
                    run.frame = item
                else:
                    run.records.append(item)
                    size += len(item.data) if isinstance(item, Message) else 0
                if run.frame or size > _RUN_BYTES or len(run.records) >= _RUN_RECORDS:
                    yield self._clocked(run, size)
                    run, size = Run(file, []), 0
            yield self._clocked(run, size)

    def _clocked(self, run: Run, size: int) -> Run:
        times = [record.time for record in run.records if isinstance(record, Message)]
        if run.frame:
            times.append(run.frame.message.time)
            size += 3 * math.prod(run.frame.size)
        newest = max([self._newest, *times])
        passed = (newest - self._newest) / 1e9 if self._newest else 0.0
        run.clock = self._clock = self._clock + max(passed, min(size / _BYTES_A_SECOND, _LONGEST_RUN))
        self._newest = newest
        return run

    def _items(self, file: StorageFile) -> Iterator[Record | BagFrame]:
        for record in self._bag.records(file):
            self.messages += isinstance(record, Message)
            if (
                not isinstance(record, Message)
                or record.topic.name not in self._quirks
                or record.topic.kind not in PICTURES
            ):
                yield record
            elif self._in_place:
                yield from self._decode(record)
            else:
                yield record
                yield from (item for item in self._decode(record) if isinstance(item, BagFrame))
        if file is self._bag.files[-1]:
            for video in self.videos.values():
                yield from (item for item in video.flush() if self._in_place or isinstance(item, BagFrame))

    def _decode(self, message: Message) -> list[Message | BagFrame]:
        topic = message.topic
        try:
            fields = parse(message)
            video = self.videos.get(topic.name)
            if not (codec := codec_of_message(fields, video.codec if video else None)):
                return [_frame(to_rgb(fields, topic, self._quirks[topic.name]), message, fields)]
            if topic.name not in self.videos:
                self.videos[topic.name] = VideoTopic(codec, self._quirks[topic.name], self._planes)
            return self.videos[topic.name].decode(message, fields, codec)
        except FrameError as error:
            self.undecodable[topic.name] += 1
            self.first_faults.setdefault(topic.name, str(error))
            return [message]


def _frame(pixels: Pixels, message: Message, fields: Any, codec: str | None = None, key: bool = False) -> BagFrame:
    own = stamp(fields)
    return BagFrame(pixels, (own or message.time) / 1e9, own, message=message, fields=fields, codec=codec, key=key)


def _about(topic: str, tell: Callable[[str], object], sentence: str) -> None:
    tell(f"{topic}: {sentence}")


@dataclass
class _Packet:
    number: int
    message: Message
    fields: Any


class VideoTopic:
    """One camera's H.264 or H.265 packets as frames, in the order in which they are shown.

    A frame keeps its own header. With B-frames that order is not the recorded one, and a player goes by recorded time,
    so the frames take over the packets' recorded times in turn.
    """

    def __init__(self, codec: str, quirks: Quirks, planes: bool) -> None:
        self.lead_in = 0  # packets before the first frame: the recording began between two key frames
        self._decoder: VideoDecoder[_Packet] = VideoDecoder(codec)
        self._earlier_decoders: list[VideoDecoder[_Packet]] = []
        self._to_rgb, self._planes = TopicConverter(quirks), planes
        self._awaited: deque[_Packet] = deque()
        self._count = 0
        self._mislabelled = 0  # of the lead-in, those that went to the wrong codec's decoder
        self._started = self._reorders = False

    @property
    def codec(self) -> str:
        return self._decoder.codec

    @property
    def missed(self) -> int:
        """Later packets that gave no frame. Exact after ``flush``."""
        missed = sum(decoder.missed for decoder in (*self._earlier_decoders, self._decoder))
        return max(missed + self._mislabelled - self.lead_in, 0)

    @property
    def breaks(self) -> int:
        return sum(decoder.breaks for decoder in (*self._earlier_decoders, self._decoder))

    def decode(self, message: Message, fields: Any, codec: str) -> list[Message | BagFrame]:
        """The frames that are ready, after any messages of the lead-in."""
        items = []
        if codec != self._decoder.codec:
            items = self.flush()
            if self._started:
                self._earlier_decoders.append(self._decoder)
            else:
                self._mislabelled = self.lead_in
            self._decoder = VideoDecoder(codec)
        self._count += 1
        self._awaited.append(_Packet(self._count, message, fields))
        for decoded in self._decoder.decode(fields.data, self._awaited[-1]):
            items += self._take(decoded)
        return items + self._give_up_before(self._count - _MOST_AWAITED)

    def flush(self) -> list[Message | BagFrame]:
        items = [item for decoded in self._decoder.flush() for item in self._take(decoded)]
        return items + self._give_up_before(self._count + 1)

    def _take(self, decoded: DecodedFrame[_Packet]) -> list[Message | BagFrame]:
        own = decoded.header
        self._reorders |= own.number != self._count
        follows_on = self._started and self._reorders and not decoded.key
        items = self._give_up_before(own.number - _MOST_REORDERED * follows_on)
        self._started = True
        turn = self._awaited.popleft().message if self._awaited else own.message
        message = replace(turn, topic=own.message.topic, data=own.message.data)
        return [*items, _frame(self._pixels(decoded.picture, own.fields), message, own.fields, self.codec, decoded.key)]

    def _pixels(self, picture: Any, fields: Any) -> Pixels:
        if self._planes:
            pixels = from_topic(picture, fields, self._to_rgb)
            if has_usual_colours(pixels):
                return pixels
        return self._to_rgb(picture, fields)

    def _give_up_before(self, number: int) -> list[Message | BagFrame]:
        """Only the lead-in can stay beside packets that are encoded anew. Later ones would corrupt them."""
        given_up: list[Message | BagFrame] = []
        while self._awaited and self._awaited[0].number < number:
            given_up.append(self._awaited.popleft().message)
        if self._started:
            return []
        self.lead_in += len(given_up)
        return given_up
