import contextlib
import runpy
from fractions import Fraction
from pathlib import Path

import av
import pytest

Deck = runpy.run_path(str(Path(__file__).with_name("deck.py")))["Deck"]


@pytest.fixture
def deck(tmp_path):
    with contextlib.ExitStack() as stack:
        yield Deck(stack, tmp_path)


@pytest.fixture(scope="module")
def shared_deck(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield Deck(stack, tmp_path_factory.mktemp("deck"))


@pytest.fixture
def encode():
    def encode(pictures, codec="h264", settings="", aspect=None):
        """Each frame's Annex B bytes and its time, in the order that a camera sends them."""
        context = av.CodecContext.create("libx264" if codec == "h264" else "libx265", "w")
        context.height, context.width = pictures[0].shape[:2]
        context.pix_fmt, context.time_base = "yuv420p", Fraction(1, 30)
        usual = "keyint=10:scenecut=0:bframes=0:b-adapt=0:open-gop=0:repeat-headers=1"
        usual += "" if codec == "h264" else ":log-level=none"
        context.options = {"preset": "superfast", "crf": "14", f"{context.name[3:]}-params": f"{usual}:{settings}"}
        if aspect:
            context.sample_aspect_ratio = aspect
        packets = []
        for number, rgb in enumerate(pictures):
            picture = av.VideoFrame.from_ndarray(rgb, format="rgb24")
            picture.pts = number
            packets += context.encode(picture)
        return [(bytes(each), each.pts / 30) for each in packets + context.encode(None)]

    return encode
