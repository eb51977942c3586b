"""Videos to restore, and what is in the results."""

import shutil
import subprocess
from fractions import Fraction

import av
import numpy as np
import pytest
from av.video.reformatter import Colorspace

from uw_restore_core.media.reef import render_scene

SCENE = render_scene(160, 96)
STEADY = [40 * index for index in range(12)]


def make_video(path, frames=None, times=STEADY, codec="libx264", pixels="yuv420p", sound=None, rotation=0, **options):
    """`times` are in milliseconds. Colours are converted as BT.601 and left untagged."""
    frames = frames or [np.roll(SCENE, index, axis=1) for index in range(len(times))]
    with av.open(str(path), "w", options=options) as container:
        container.metadata["title"] = "Dive 7"
        video = container.add_stream(codec, rate=25, options={"crf": "10", "x265-params": "log-level=none"})
        video.height, video.width = frames[0].shape[:2]
        video.pix_fmt = pixels
        if path.suffix != ".avi":
            video.codec_context.time_base = Fraction(1, 1000)
        if codec.startswith("mpeg"):
            video.bit_rate = 4_000_000
        if rotation:
            video.set_display_rotation(rotation)
        if sound:
            audio = container.add_stream(sound, rate=48000, layout="mono")
            tone = (8000 * np.sin(np.arange(48 * times[-1]) * 2 * np.pi * 440 / 48000)).astype(np.int16)
            samples = av.AudioFrame.from_ndarray(tone[None], "s16", "mono")
            samples.sample_rate, samples.pts = 48000, 0
            container.mux(audio.encode(samples) + audio.encode(None))
        for rgb, time in zip(frames, times, strict=True):
            frame = av.VideoFrame.from_ndarray(rgb, "rgb24").reformat(format=pixels, dst_colorspace=Colorspace.ITU601)
            frame.pts, frame.time_base = time, Fraction(1, 1000)
            container.mux(video.encode(frame))
        container.mux(video.encode(None))
    return path


def decode(path):
    with av.open(str(path)) as container:
        frames = list(container.decode(video=0))
        return [frame.to_ndarray(format="rgb24") for frame in frames], [round(1000 * frame.time) for frame in frames]


def sound_packets(path):
    with av.open(str(path)) as container:
        return [(packet.pts * packet.time_base, bytes(packet)) for packet in container.demux(audio=0) if packet.size]


needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")


def ffmpeg(path, *options, seconds=0.2):
    path.parent.mkdir(exist_ok=True)
    subprocess.run(
        ["ffmpeg", "-v", "error", "-f", "lavfi", "-i", f"testsrc=d={seconds}:s=64x48", *options, path], check=True
    )
    return path
