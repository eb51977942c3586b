"""How well the cleaner removes noise, beside FFmpeg's filters, and how long those take."""

import functools
import itertools
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np

from uw_restore_core import Lock, RestoreError, Restorer
from uw_restore_core.frames import Array
from uw_restore_core.picture.correction import IDENTITY_MATRIX
from uw_restore_tools.bench.timing import Timing, there_and_back

# Each is tried at these strengths, and the best is kept.
FILTERS = {
    "hqdn3d": [f"hqdn3d={level}:{level}:{1.5 * level}:{1.5 * level}" for level in (4, 8, 12, 18)],
    "nlmeans": [f"nlmeans=s={level}" for level in (2, 3, 4.5)],
}
_FADE, _GREY, _NOISE, _FRAMES, _SCORED = 0.3, 110, 4, 16, 6
_WINDOW = (288, 512)

Denoise = Callable[[Sequence[Array]], Sequence[Array]]


def noise_score(denoise: Denoise, frames: Sequence[Array]) -> float:
    """PSNR in dB. The footage, halved until nearly clean, is faded and made noisy; then denoised, and unfaded."""
    truth = np.stack([_window(rgb) for rgb in itertools.islice(there_and_back(frames), _FRAMES)])
    mean, random = truth.mean(axis=(0, 1, 2)), np.random.default_rng(0)
    noise = 0.6 * random.normal(size=truth.shape) + 0.8 * random.normal(size=(*truth.shape[:3], 1))
    murky = ((truth - mean) * _FADE + _GREY + _NOISE * noise).round().clip(0, 255).astype(np.uint8)
    unfaded = ((np.array(denoise(list(murky)), np.float32) - _GREY) / _FADE + mean).clip(0, 255)
    errors = np.square(unfaded - truth)[-_SCORED:].mean(axis=(1, 2, 3))
    return float(np.mean(10 * np.log10(255**2 / np.maximum(errors, 0.01))))


def through_cleaner(restorer: Restorer, frames: Sequence[Array]) -> list[Array]:
    with closing(restorer.stream()) as stream:
        stream.lock = Lock(IDENTITY_MATRIX)
        return [stream(rgb) for rgb in frames]


def through_ffmpeg(description: str, frames: Sequence[Array]) -> list[Array]:
    """In 4:2:0, as the filters see video."""
    arguments = ["-i", "-", "-vf", f"format=yuv420p,{description}", "-f", "rawvideo", "-pix_fmt", "rgb24", "-"]
    output = _ffmpeg(frames[0], "rgb24", arguments, np.stack(frames).tobytes())
    return list(np.frombuffer(output, np.uint8).reshape(-1, *frames[0].shape))


def best_setting(name: str, frames: Sequence[Array]) -> tuple[float, str]:
    return max((noise_score(functools.partial(through_ffmpeg, each), frames), each) for each in FILTERS[name])


def time_filter(description: str, frames: Sequence[Array], seconds: float) -> Timing:
    """The mean time of a frame: a run of the filter on 4:2:0 frames, less the same run without it."""
    height, width = frames[0].shape[:2]
    even = [np.ascontiguousarray(rgb[: height // 2 * 2, : width // 2 * 2]) for rgb in frames]
    with tempfile.TemporaryDirectory() as folder:
        clip = Path(folder, "clip.yuv")
        clip.write_bytes(b"".join(cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_I420).tobytes() for rgb in even))

        def run(filters: str, count: int) -> float:
            start = time.perf_counter()
            arguments = [
                "-stream_loop",
                "-1",
                "-i",
                str(clip),
                "-vf",
                filters,
                "-frames:v",
                str(count),
                "-f",
                "null",
                "-",
            ]
            _ffmpeg(even[0], "yuv420p", arguments)
            return time.perf_counter() - start

        count = 4
        while (spent := run(description, count)) < seconds:
            count *= 3
        milliseconds = 1000 * max(spent - run("null", count), 0) / count
    return Timing(description, "ffmpeg", width, height, count, milliseconds, None, {}, None, None)


def _ffmpeg(like: Array, pixel_format: str, arguments: list[str], data: bytes = b"") -> bytes:
    source = ["-f", "rawvideo", "-pix_fmt", pixel_format, "-s", f"{like.shape[1]}x{like.shape[0]}"]
    done = subprocess.run(["ffmpeg", "-v", "error", *source, *arguments], input=data, capture_output=True)
    if done.returncode:
        complaint = " ".join(done.stderr.decode(errors="replace").split())
        raise RestoreError(f"ffmpeg failed ({complaint}). Install a full build of it, or leave out --filters.")
    return done.stdout


def _window(rgb: Array) -> Array:
    half = cv2.resize(rgb, (max(rgb.shape[1] // 4, 1) * 2, max(rgb.shape[0] // 4, 1) * 2), interpolation=cv2.INTER_AREA)
    top, left = (max(side - wanted, 0) // 2 for side, wanted in zip(half.shape, _WINDOW, strict=False))
    return half[top : top + _WINDOW[0], left : left + _WINDOW[1]]
