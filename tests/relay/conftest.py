"""The relay in a process of its own, between sockets that the test opens on loopback."""

import contextlib
import runpy
import socket
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import av
import pytest

from uw_restore_core.media.video_codec import H264, RgbConverter, VideoDecoder
from uw_restore_tools.relay.rtp.receiver import Receiver

RIG = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/relay_rig.py")))


class Deck:
    def __init__(self, stack, folder):
        self.rig, self.enter, self.folder = RIG, stack.enter_context, folder
        self._log = folder / "relay.log"
        self._log.touch()

    @property
    def log(self):
        return self._log.read_text()

    def relay(self, source, port, *options, **program):
        source = f"udp://{RIG.HOST}:{source}" if isinstance(source, int) else source
        return self.enter(RIG.relay([source, f"udp://{RIG.HOST}:{port}", *options], self._log, **program))

    def socket(self, kind=socket.SOCK_DGRAM):
        opened = self.enter(socket.socket(socket.AF_INET, kind))
        opened.bind((RIG.HOST, 0))
        return opened

    def screen(self):
        """A port, and the growing list of the RGB frames sent to it."""
        listener, frames, done = self.socket(), [], threading.Event()
        listener.settimeout(0.05)

        def watch():
            rtp, decoder = Receiver(), VideoDecoder(H264)
            while not done.is_set():
                with contextlib.suppress(TimeoutError):
                    for unit in rtp.feed(listener.recv(2**16), time.monotonic()):
                        frames.extend(RgbConverter()(each.picture) for each in decoder.decode(unit.data, None))

        self.background(watch, done)
        return listener.getsockname()[1], frames

    def background(self, work, done):
        thread, ending = threading.Thread(target=work, daemon=True), self.enter(contextlib.ExitStack())
        thread.start()
        ending.callback(thread.join)
        ending.callback(done.set)

    def clip(self, frames, name="dive.mkv"):
        with av.open(str(self.folder / name), "w") as container:
            height, width = frames[0].shape[:2]
            stream = container.add_stream("ffv1", 30, width=width, height=height, pix_fmt="bgr0")
            for rgb in frames:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, format="rgb24")))
            container.mux(stream.encode(None))
        return self.folder / name

    def wait(self, condition, meanwhile=lambda: None, seconds=120):
        """The limit only turns a hang into a failure."""
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, f"Timed out.\n{self.log}"
            meanwhile()
            time.sleep(0.03)


@pytest.fixture
def deck(tmp_path):
    with contextlib.ExitStack() as stack:
        yield Deck(stack, tmp_path)
