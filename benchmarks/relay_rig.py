"""A BlueROV's camera, its tether and QGroundControl's player, all on loopback, for the relay's benchmark and tests.

The camera and the player are real GStreamer. Each frame carries its number as a bar code, which survives restoring.
"""

import contextlib
import itertools
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from uw_restore_core.frames import Array
from uw_restore_core.media.reef import render_scene
from uw_restore_core.media.video_codec import open_encoder, to_picture
from uw_restore_tools.relay.packet import Packet, probe

HOST, RATE, SCREEN = "127.0.0.1", 30, (160, 90)
SITES = ("blueos-avahi.local", "own.test", "other.test")
_BROWSERS = {
    "chromium": ("chromedriver", "apt install chromium chromium-driver"),
    "firefox": ("geckodriver", "install Firefox, and geckodriver from conda-forge"),
}
_BITS, _COLUMNS, _ROWS = 10, 20, 18

# BlueOS passes on the camera's own H.264.
_CAMERA = (
    "fdsrc ! matroskademux ! h264parse ! video/x-h264,stream-format=avc,alignment=au"
    " ! rtph264pay aggregate-mode=zero-latency config-interval=10 pt=96 ! udpsink bind-address={host} host={host}"
    " port={port}"
)
# QGroundControl's elements, up to the screen: a small picture on standard output stands in for that.
_PLAYER = (
    "udpsrc address={host} port={port} buffer-size=4194304"
    " caps=application/x-rtp,media=video,clock-rate=90000,encoding-name=H264"
    " ! rtpjitterbuffer ! parsebin ! queue ! decodebin3 ! videoscale method=nearest-neighbour add-borders=false"
    " ! video/x-raw,width={width},height={height} ! videoconvert ! video/x-raw,format=RGB ! fdsink sync=false"
)
_ELEMENTS = ("matroskademux", "h264parse", "rtph264pay", "decodebin3", "avdec_h264")


def find_missing_gstreamer() -> str | None:
    tools = shutil.which("gst-launch-1.0") and shutil.which("gst-inspect-1.0")
    if tools and not any(subprocess.run(["gst-inspect-1.0", "--exists", name]).returncode for name in _ELEMENTS):
        return None
    return "GStreamer is missing: apt install gstreamer1.0-{tools,libav,plugins-base,plugins-good,plugins-bad}"


def find_missing_browser(name: str = "chromium") -> str | None:
    driver, remedy = _BROWSERS[name]
    return None if shutil.which(driver) else f"{driver} is missing: {remedy}"


def browser(name: str = "chromium") -> Any:
    """One without a window, which looks no name up: those of ``SITES`` are this machine, and others are unknown."""
    from selenium import webdriver

    driver = shutil.which(_BROWSERS[name][0])
    if name == "firefox":
        firefox = webdriver.FirefoxOptions()
        firefox.add_argument("--headless")
        firefox.set_preference("network.dns.disabled", True)
        firefox.set_preference("network.dns.localDomains", ",".join(SITES))
        firefox.set_preference("network.proxy.type", 0)
        firefox.enable_bidi = True
        return webdriver.Firefox(firefox, webdriver.FirefoxService(driver))
    options = webdriver.ChromeOptions()
    # Its sandbox cannot start as root, which CI is.
    for flag in ("--headless=new", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--no-proxy-server"):
        options.add_argument(flag)
    options.add_argument("--window-size=960,760")
    rules = [*(f"MAP {site} {HOST}" for site in SITES), "MAP * ~NOTFOUND", f"EXCLUDE {HOST}", "EXCLUDE localhost"]
    options.add_argument(f"--host-resolver-rules={', '.join(rules)}")
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


def free_port(kind: int = socket.SOCK_DGRAM) -> int:
    with socket.socket(socket.AF_INET, kind) as trial:
        trial.bind((HOST, 0))
        return trial.getsockname()[1]


def footage(clip: Path | None, size: tuple[int, int], count: int) -> Iterator[Array]:
    """Up to ``count`` numbered frames of the clip, or of the rendered reef with a sensor's noise."""
    for number, rgb in enumerate(itertools.islice(_read(clip, size) if clip else _render(size), count)):
        bits = (number >> np.arange(_BITS)) & 1
        bars = (255 * np.array([bits, 1 - bits])).astype(np.uint8)
        width, height = size[0] * _BITS // _COLUMNS, size[1] * 2 // _ROWS
        rgb[:height, :width] = cv2.resize(bars, (width, height), interpolation=cv2.INTER_NEAREST)[..., None]
        yield rgb


def _read(clip: Path, size: tuple[int, int]) -> Iterator[Array]:
    with av.open(str(clip.absolute())) as container:
        yield from (cv2.resize(frame.to_ndarray(format="rgb24"), size) for frame in container.decode(video=0))


def _render(size: tuple[int, int]) -> Iterator[Array]:
    noise = np.random.default_rng(0).integers(0, 5, (size[1] + 64, size[0], 1), np.uint8).repeat(3, axis=2)
    for number in itertools.count():
        yield cv2.add(render_scene(*size, time=number / RATE), noise[7 * number % 64 :][: size[1]])


def frame_number(screen: Array) -> int | None:
    """The number on a frame of ``SCREEN`` size, or None if it is smeared."""
    width, height = SCREEN[0] // _COLUMNS, SCREEN[1] // _ROWS
    upper, lower = screen[height // 2 :: height, width // 2 :: width][:2, :_BITS].mean(axis=2)
    return int((upper > lower) @ (1 << np.arange(_BITS))) if (abs(upper - lower) > 40).all() else None


def encode_as_camera(frames: Iterable[Array], size: tuple[int, int], bit_rate: int) -> list[Any]:
    """High profile, no B-frames, and a key frame every second. It is done beforehand, as a camera has its own chip."""
    limits = {name: str(bit_rate) for name in ("b", "maxrate", "bufsize")}
    encoder = open_encoder("libx264", *size, RATE, {"preset": "superfast", **limits}, Fraction(RATE))
    packets = []
    for number, rgb in enumerate(frames):
        picture = to_picture(rgb)
        picture.pts = number
        packets += encoder.encode(picture)
    return packets + encoder.encode(None)


@contextlib.contextmanager
def _gstreamer(pipeline: str, serve: Callable[[Any], None], **pipes: Any) -> Iterator[subprocess.Popen]:
    with subprocess.Popen(["gst-launch-1.0", "-q", *pipeline.split()], bufsize=0, **pipes) as process:
        thread = threading.Thread(target=serve, args=(process,), daemon=True)
        thread.start()
        try:
            yield process
        finally:
            process.kill()
            thread.join()


def camera(packets: list[Any], port: int) -> contextlib.AbstractContextManager:
    """Sends the packets round and round, at ``RATE``, until it is switched off without warning."""

    def feed(process: Any) -> None:
        pipe = f"pipe:{process.stdin.fileno()}"
        with contextlib.suppress(OSError, av.FFmpegError), av.open(pipe, "w", format="matroska") as container:
            track, _ = probe(Packet(bytes(packets[0]), "h264", 0.0, True))
            stream = container.add_stream_from_template(track, opaque=True)
            for number, original in enumerate(itertools.cycle(packets)):
                packet = av.Packet(bytes(original))
                packet.stream, packet.time_base, packet.is_keyframe = stream, Fraction(1, RATE), original.is_keyframe
                packet.pts = packet.dts = number
                container.mux(packet)

    return _gstreamer(_CAMERA.format(host=HOST, port=port), feed, stdin=subprocess.PIPE)


def player(port: int, show: Callable[[Array], None]) -> contextlib.AbstractContextManager:
    def watch(process: Any) -> None:
        width, height = SCREEN
        with open(process.stdout.fileno(), "rb", closefd=False) as screen:
            while len(data := screen.read(3 * width * height)) == 3 * width * height:
                show(np.frombuffer(data, np.uint8).reshape(height, width, 3))

    pipeline = _PLAYER.format(host=HOST, port=port, width=SCREEN[0], height=SCREEN[1])
    return _gstreamer(pipeline, watch, stdout=subprocess.PIPE)


class Tether:
    """Passes datagrams from its ``port`` to another.

    Attributes:
        lose_every: Lose one datagram in this many, or none if 0.
        frame_ends: When the last datagram of each frame was passed on, by the count of frames since the first.
    """

    def __init__(self, to_port: int) -> None:
        self.lose_every = self.lost = 0
        self.frame_ends: dict[int, float] = {}
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 * 2**20)
        self._socket.bind((HOST, 0))
        self.port = self._socket.getsockname()[1]
        self._thread = threading.Thread(target=self._carry, args=(to_port,), daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._socket.sendto(b"", (HOST, self.port))
        self._thread.join()
        self._socket.close()

    def _carry(self, to_port: int) -> None:
        first = None
        for count, datagram in enumerate(iter(lambda: self._socket.recv(2**16), b"")):
            timestamp = int.from_bytes(datagram[4:8], "big")
            first = timestamp if first is None else first
            if datagram[1] & 0x80:
                self.frame_ends[round((timestamp - first) % 2**32 * RATE / 90_000)] = time.monotonic()
            if self.lose_every and count % self.lose_every == 0:
                self.lost += 1
            else:
                self._socket.sendto(datagram, (HOST, to_port))


@contextlib.contextmanager
def relay(arguments: list[Any], log: Path, program: tuple[Any, ...] = ("-m", "uw_restore_tools")) -> Iterator[Any]:
    """The real command, which leaving the block ends as Ctrl-C would."""
    with log.open("wb") as file:
        command = [str(word) for word in (sys.executable, *program, "relay", *arguments)]
        process = subprocess.Popen(command, stdout=file, stderr=subprocess.STDOUT)
    try:
        yield process
    finally:
        process.send_signal(signal.SIGINT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(30)
        process.kill()
        process.wait()
