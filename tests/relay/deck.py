"""The relay in a process of its own, between sockets that the test opens on loopback."""

import contextlib
import http.client
import itertools
import json
import runpy
import socket
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace

import av
import cv2

from uw_restore_core.media.video_codec import H264, RgbConverter, VideoDecoder, VideoEncoder
from uw_restore_tools.relay.rtp.datagrams import Packetiser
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

    def relay_with_panel(self, source, port, *options, panel_port=None, **program):
        """The process, and a function that asks its panel and gives the status, the body and the headers."""
        panel_port = panel_port or RIG.free_port(socket.SOCK_STREAM)
        own = ["--panel", panel_port, "--folder", self.folder, "--settings", self.folder / "settings.json"]
        relay = self.relay(source, port, "--model", "retinex", *own, *options, **program)

        def ask(method, path, body=None, **headers):
            with contextlib.closing(http.client.HTTPConnection(RIG.HOST, panel_port, timeout=60)) as link:
                body = json.dumps(body) if isinstance(body, dict) else body
                link.request(method, path, body, {name.replace("_", "-"): value for name, value in headers.items()})
                reply = link.getresponse()
                read = json.loads if "json" in reply.headers["Content-Type"] else bytes
                return SimpleNamespace(status=reply.status, body=read(reply.read()), headers=reply.headers)

        ask.port = panel_port
        self.wait(lambda: "Waiting for video" in self.log or "| Restoring" in self.log)
        return relay, ask

    def camera(self, port, rgb):
        """A newly started camera: each call sends a frame, of this picture or the one given."""
        sender, encoder, rtp, numbers = self.socket(), VideoEncoder(H264, 5), Packetiser(), itertools.count()

        def film(picture=rgb):
            for datagram in rtp.datagrams(encoder.encode(picture).data, next(numbers) / 30):
                sender.sendto(datagram, (RIG.HOST, port))

        return film

    def rolling_camera(self, port, rgb):
        """It films `.scene`, a picture or an iterator of them, ten times a second, and pauses while that is None."""
        film, camera, done = self.camera(port, rgb), SimpleNamespace(scene=rgb), threading.Event()

        def roll():
            while not done.wait(0.1):
                if (scene := camera.scene) is not None:
                    film(next(scene) if isinstance(scene, Iterator) else scene)

        self.background(roll, done)
        return camera

    @staticmethod
    def distance(picture, other):
        """In levels, blind to what compression does."""
        return cv2.absdiff(cv2.blur(picture, (5, 5)), cv2.blur(other, (5, 5))).mean()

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
