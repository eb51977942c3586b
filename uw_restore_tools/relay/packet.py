"""One compressed frame, a camera's or the relay's own."""

import io
from dataclasses import dataclass
from typing import Any

import av

from uw_restore_core.frames import MAX_PIXELS
from uw_restore_core.media.ffmpeg import fraction, open_input

JPEG = "mjpeg"  # FFmpeg's name


@dataclass(frozen=True)
class Packet:
    """H.264 and H.265 are in Annex B form, unless there is a ``track``."""

    data: bytes
    codec: str
    seconds: float | None
    """When it is shown, by its maker's clock."""
    key: bool
    """Decoding can start here, with nothing that came before."""
    session: int = 0
    """Changes when the camera or its clock starts anew."""
    after_loss: bool = False
    track: Any = None
    """From ``copy_of_track``, for packets that do not describe themselves."""


def copy_of_track(stream: Any) -> Any:
    """A description of the track that stays valid after its file or camera is closed."""
    return av.open(io.BytesIO(), "w", format="nut").add_stream_from_template(stream, opaque=True)


def probe(key_frame: Packet) -> tuple[Any, float] | None:
    """The track that starts with this frame, and its pixels' width over their height. None if it is corrupt."""
    try:
        options = {"max_pixels": str(MAX_PIXELS)}
        with open_input(io.BytesIO(key_frame.data), format=key_frame.codec, options=options) as example:
            stream = example.streams.video[0]
            return (copy_of_track(stream), pixel_aspect(stream)) if stream.codec_context.width else None
    except av.FFmpegError:
        return None


def pixel_aspect(stream: Any) -> float:
    aspect = float(stream.sample_aspect_ratio or stream.codec_context.sample_aspect_ratio or 1)
    return aspect if 1 / 4 <= aspect <= 4 else 1.0


def seconds_of(timed: Any) -> float | None:
    """Of one of FFmpeg's packets or frames."""
    return None if timed.pts is None or not timed.time_base else float(timed.pts * fraction(timed.time_base))
