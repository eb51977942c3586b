"""The one live loop, through each of its two front ends."""

import contextlib
import runpy
from pathlib import Path

import numpy as np
import pytest

from uw_restore_core import Restorer
from uw_restore_core.media.pixels import decode_image
from uw_restore_core.media.reef import render_scene

RELAY_TESTS = Path(__file__).parents[1] / "relay"
Deck = runpy.run_path(str(RELAY_TESTS / "deck.py"))["Deck"]
SCENE = render_scene(320, 180)
OTHER_WATER = (SCENE * np.float32([1.6, 0.9, 0.55])).clip(0, 255).astype(np.uint8)


class Node:
    def __init__(self, bench, folder):
        self._bench, self._camera, self._received = bench, bench.publisher(), bench.listen()
        bench.start_scripted(folder)

    def set(self, name, value):
        assert self._bench.set(name, value).successful

    def reopen_camera(self):
        self._bench.node.destroy_publisher(self._camera)
        self._camera = self._bench.publisher()

    def show(self, rgb):
        return decode_image(self._bench.round_trip(self._camera, self._received, self._bench.frame(rgb)))


class Relay:
    def __init__(self, deck):
        self._deck, self._port, (screen, self._frames) = deck, deck.rig.free_port(), deck.screen()
        program = (RELAY_TESTS / "scripted_relay.py", deck.folder / "broken")
        self._ask = deck.relay_with_panel(self._port, screen, program=program)[1]
        self.reopen_camera()

    def set(self, name, value):
        assert self._ask("PATCH", "/settings", {name: value}).status == 200

    def reopen_camera(self):
        self._film = self._deck.camera(self._port, SCENE)

    def show(self, rgb):
        self._frames.clear()
        self._deck.wait(lambda: len(self._frames) > 3, lambda: self._film(rgb))
        return self._frames[-1]


@pytest.mark.parametrize("front_end", ["node", "relay"])
def test_a_setting_and_a_lock_outlive_the_camera_and_the_back_end(request, tmp_path, front_end):
    restorer = Restorer("retinex", "onnxruntime", strength=0.5)
    candidates = {
        "half": restorer(SCENE),
        "full": Restorer("retinex", "onnxruntime")(SCENE),
        "other, raw": OTHER_WATER,
        "other, half": restorer(OTHER_WATER),
        "other, full": Restorer("retinex", "onnxruntime")(OTHER_WATER),
        "other, locked": restorer.apply_lock(OTHER_WATER, restorer.fit_lock([SCENE])),
    }

    def wait_for(name):
        def nearest():
            shown = live.show(OTHER_WATER if name.startswith("other") else SCENE)
            return min(candidates, key=lambda each: Deck.distance(shown, candidates[each]))

        deck.wait(lambda: nearest() == nearest() == name)

    with contextlib.ExitStack() as stack:
        deck = Deck(stack, tmp_path)
        live = Node(request.getfixturevalue("bench"), tmp_path) if front_end == "node" else Relay(deck)
        wait_for("full")
        live.set("smoothing", 0.0)
        live.set("strength", 0.5)
        wait_for("half")
        live.set("locked", True)
        wait_for("half")
        live.reopen_camera()
        wait_for("other, locked")
        (tmp_path / "broken").touch()
        wait_for("other, raw")
        (tmp_path / "broken").unlink()
        wait_for("other, locked")
        live.set("locked", False)
        wait_for("other, half")
