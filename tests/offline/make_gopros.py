"""Videos with a camera's tags, and with GoPro's metadata as its format is documented."""

import struct
from datetime import datetime, timezone

import av
import numpy as np

from .make_bags import SCENE

RATE = 10


def write_clip(path, frames=10, tags=(), track_tags=(), sound=False):
    with av.open(str(path), "w", format="mp4", options={"movflags": "use_metadata_tags"}) as file:
        file.metadata.update(tags)
        video = file.add_stream("libx264", rate=RATE, width=64, height=48, options={"preset": "ultrafast"})
        video.metadata.update(track_tags)
        if sound:
            audio = file.add_stream("aac", rate=8000, layout="mono")
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 800 * frames), np.int16), "s16", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            file.mux(audio.encode(silence) + audio.encode(None))
        for number in range(frames):
            file.mux(video.encode(av.VideoFrame.from_ndarray(np.roll(SCENE, number, 1), "rgb24")))
        file.mux(video.encode(None))
    return path


def item(key, value):
    if isinstance(value, dict):
        kind, data = b"\0", b"".join(item(*pair) for pair in value.items())
    elif isinstance(value, str):
        kind, data = b"c", value.encode()
    elif isinstance(value, bytes):
        kind, data = b"?", value
    else:
        kind, data = (b"f", struct.pack(">f", value)) if isinstance(value, float) else (b"l", struct.pack(">i", value))
    return struct.pack(">4scBH", key.encode(), kind, 1, len(data)) + data + bytes(-len(data) % 4)


def gps5(time, fix=3):
    return {"GPSF": fix, "GPSU": f"{time:%y%m%d%H%M%S.%f}"[:16]}


def gps9(time, fix=3):
    since = time - datetime(2000, 1, 1, tzinfo=timezone.utc)
    return {"GPS9": struct.pack(">7i2H", 0, 0, 0, 0, 0, since.days, 1000 * since.seconds, 150, fix)}


def box(kind, *parts):
    return struct.pack(">I4s", 8 + sum(map(len, parts)), kind) + b"".join(parts)


def words(*numbers):
    return struct.pack(f">{len(numbers)}I", *numbers)


def write_gopro(path, created, firmware="", frames=10, samples=(), sound=True, **settings):
    """`samples` are a second of telemetry each."""
    tags = {"creation_time": f"{created:%Y-%m-%dT%H:%M:%S}Z"} | ({"firmware": firmware} if firmware else {})
    stored = write_clip(path, frames, tags, {"handler_name": "GoPro AVC"}, sound).read_bytes()
    moov = stored.rindex(b"moov") - 4
    payloads = [item("DEVC", {"DVNM": "Hero7 Black", "STRM": sample}) for sample in samples]
    count = len(payloads)
    tables = [
        box(b"stsd", words(0, 1), box(b"gpmd", words(0, 1, 0))),
        box(b"stts", words(0, 1, count, 1)),
        box(b"stsc", words(0, 1, 1, count, 1)),
        box(b"stsz", words(0, 0, count, *map(len, payloads))),
        box(b"stco", words(0, 1, moov + 8)),
    ]
    handler = box(b"hdlr", bytes(8), b"meta", bytes(12), b"GoPro MET\0")
    media = box(b"mdia", box(b"mdhd", words(0, 0, 0, 1, count, 0)), handler, box(b"minf", box(b"stbl", *tables)))
    track = box(b"trak", box(b"tkhd", words(3, 0, 0, 9), bytes(68)), media) if count else b""
    header = box(b"udta", box(b"GPMF", item("DEVC", settings))) if settings else b""
    path.write_bytes(stored[:moov] + box(b"mdat", *payloads) + box(b"moov", header, stored[moov + 8 :], track))
    return path
