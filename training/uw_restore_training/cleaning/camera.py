"""What a camera and its link do to a clip: sensor noise, then H.264, JPEG or nothing."""

from collections.abc import Sequence

import av
import cv2
import numpy as np

from uw_restore_core.frames import Array
from uw_restore_core.planes import Planes
from uw_restore_training.cleaning.dice import Dice, blurred_clip


def as_bytes(levels: Array) -> Array:
    return np.rint(levels).clip(0, 255).astype(np.uint8)


def received(dice: Dice, clip: Array, at_night: bool) -> Array:
    level = dice.uniform(1.5, 6) if dice.chance(0.5) else dice.log_uniform(0.3, 12)
    noise = _clumps(dice, clip.shape) if at_night else _noise(dice, clip.shape) * level
    by_light = ((clip + 20) / (float(clip.mean()) + 20)) ** dice.uniform(-0.3, 0.5)
    frames = _compressed(dice, as_bytes(clip + noise * by_light))
    return _compressed(dice, frames) if dice.chance(0.1) else frames  # Some footage has been saved twice.


def through_jpeg(frames: Array, quality: int) -> Array:
    files = [cv2.imencode(".jpg", frame[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])[1] for frame in frames]
    return np.stack([np.asarray(cv2.imdecode(file, cv2.IMREAD_COLOR))[..., ::-1] for file in files])


def through_h264(frames: Array, options: dict[str, str], x264: Sequence[str] = ()) -> Array:
    encoder, decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
    encoder.height, encoder.width = frames.shape[1:3]
    encoder.pix_fmt, encoder.thread_count, decoder.thread_count = "yuv420p", 1, 1
    encoder.options = options | {"x264-params": ":".join([*x264, "log-level=none"])}
    # FFmpeg's own conversions darken a picture by over a level, which a cleaner would learn to undo.
    height, width = frames.shape[1:3]
    half = np.empty((height // 2, width // 2), np.uint8)
    coding = Planes(np.empty((height, width), np.uint8), half, half)
    pictures = [av.VideoFrame.from_ndarray(coding.encoded(frame).i420(), "yuv420p") for frame in frames]
    for number, picture in enumerate(pictures):
        picture.pts = number
    packets = [packet for picture in [*pictures, None] for packet in encoder.encode(picture)]
    decoded = [picture for packet in [*packets, None] for picture in decoder.decode(packet)]
    blocks = (picture.to_ndarray() for picture in decoded)
    planes = (coding.like(block[:height], *block[height:].reshape(2, *coding.cb.shape)) for block in blocks)
    return as_bytes(np.stack([each.levels() for each in planes]))


def _noise(dice: Dice, shape: tuple[int, ...]) -> Array:
    """White, or clumped as demosaicing and a camera's own filter leave it."""
    white, colourful = dice.chance(0.45), dice.random()

    def grain(channels: int, sigma: float) -> Array:
        noise = blurred_clip(dice.noise(*shape[:3], channels), 0 if white else sigma)
        if not white and dice.chance(0.2):
            noise = noise + np.roll(noise, 1, 2) + np.roll(noise, 2, 2)
        return noise / noise[0].std()

    colour = grain(3, dice.log_uniform(0.2, 3.5)) * (colourful * np.exp(dice.colour(-0.3, 0.3)))
    return colour + grain(1, dice.uniform(0, 1.1)) * (1 - 0.6 * colourful)


def _clumps(dice: Dice, shape: tuple[int, ...]) -> Array:
    """At high gain a camera removes the finest noise itself. What is left is coarse, and more so in colour."""

    def grain(channels: int, sigma: float) -> Array:
        scales = [blurred_clip(dice.noise(*shape[:3], channels), sigma * share) for share in (0.35, 1)]
        return scales[0] * (dice.uniform(0.3, 1) / scales[0][0].std()) + scales[1] / scales[1][0].std()

    colour, level = grain(3, dice.uniform(2, 6)), dice.log_uniform(0.4, 2.5)
    colour -= (colour @ np.array([0.299, 0.587, 0.114], np.float32))[..., None]
    return (colour * dice.uniform(0.5, 2.5) + grain(1, dice.uniform(1.2, 3.5))) * level


def _compressed(dice: Dice, frames: Array) -> Array:
    kind = dice.random()
    if kind < 0.27:
        return frames
    if kind < 0.5:
        return through_jpeg(frames, int(dice.uniform(45, 97)))
    options = {
        "preset": str(dice.choice(["ultrafast", "superfast", "veryfast", "veryfast", "fast"])),
        str(dice.choice(["qp", "crf"])): str(int(dice.uniform(14, 32))),
    }
    structure = f"bframes={dice.choice([0, 0, 2])}", f"keyint={dice.choice([7, 250, 250])}", "scenecut=0"
    return through_h264(frames, options, structure)
