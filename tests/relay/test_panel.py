"""The panel of a running relay: its HTTP, its guards, and its page in a real browser."""

import functools
import http.server
import itertools
import json
import socket
import threading

import av
import cv2
import numpy as np
import pytest

from uw_restore_core import RestoreError, Restorer
from uw_restore_core.look import SETTINGS
from uw_restore_core.media.reef import render_scene
from uw_restore_tools.relay.saved_settings import read_settings

SCENE = render_scene(320, 180)
OTHER_WATER = (SCENE * np.float32([1.6, 0.9, 0.55])).clip(0, 255).astype(np.uint8)
LIVE = {name: setting.default for name, setting in SETTINGS.items() if setting.live}
TOKEN = "0123456789abcdef"


def noisy(dice):
    return (SCENE + dice.normal(0, 6, SCENE.shape)).clip(0, 255).astype(np.uint8)


def snowy(dice):
    specks = np.zeros(SCENE.shape[:2], np.float32)
    specks[dice.integers(0, 180, 60), dice.integers(0, 320, 60)] = 900
    return (SCENE + cv2.GaussianBlur(specks, (0, 0), 1.2)[..., None]).clip(0, 255).astype(np.uint8)


def restored(rgb, **look):
    return Restorer("retinex", "onnxruntime", **look)(rgb)


def test_settings_are_checked_guarded_saved_and_beaten_only_by_a_flag(deck):
    relay_port, (port, frames) = deck.rig.free_port(), deck.screen()
    relay, ask = deck.relay_with_panel(relay_port, port)
    before = ask("GET", "/settings").body
    assert before == {**LIVE, "bypass": False, "locked": False} == ask("PATCH", "/settings", before).body
    assert ask("GET", "/picture.jpg").status == ask("POST", "/snapshot").status == 409

    bad = {"strength": [1.5, -1, "0.5", True, None, [1], 10**400], "smoothing": [float("nan"), float("inf"), 10**400]}
    bad |= {"bypass": ["false", 2, None], "borders": [False], "clarty": [1], "self": [1]}
    for name, values in bad.items():
        for value in values:
            reply = ask("PATCH", "/settings", {"desnow": 0.5, name: value})
            assert reply.status == 422 and name in reply.body["error"], (name, value)
    for body in (b"", b"[]", b"{bypass: true}", b"\xff\xfe\xfd", b"[" * 5000):
        assert ask("PATCH", "/settings", body).status == 400
    assert ask("PATCH", "/settings", b" " * 100_000).status == 413

    film = deck.camera(relay_port, SCENE)
    deck.wait(lambda: ask("GET", "/picture.jpg").status == 200, film)
    assert ask("GET", "/picture.jpg?split=nan").status == 400
    requests = [("PATCH", "/settings", {"bypass": True}), ("POST", "/recording/start"), ("GET", "/picture.jpg")]
    for foreign in (
        {"Origin": "http://site.invalid"},
        {"Origin": "null"},
        {"Origin": f"http://127.0.0.1:{ask.port + 1}"},
        {"Host": f"site.invalid:{ask.port}", "Origin": f"http://site.invalid:{ask.port}"},
        {"Host": "127.0.0.1.site.invalid"},
        {"Sec_Fetch_Site": "cross-site"},
        {"Sec_Fetch_Site": "same-site"},
    ):
        assert [ask(*request, **foreign).status for request in requests] == [403] * 3
    assert ask("GET", "/settings").body == before and not list(deck.folder.glob("*.mkv"))

    stuck = deck.socket(socket.SOCK_STREAM)
    stuck.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
    stuck.connect((deck.rig.HOST, ask.port))
    stuck.sendall(b"GET /picture.jpg HTTP/1.1\r\nHost: localhost\r\n\r\n" * 50 + b"PATCH /sett")
    assert ask("PATCH", "/settings", b'\xef\xbb\xbf{"clarity": 1, "strength": 0.5, "bypass": true}').status == 200
    frames.clear()
    deck.wait(lambda: len(frames) > 20 and deck.distance(frames[-1], SCENE) < 4, film)

    assert ask("POST", "/settings/save").status == 200
    relay.terminate()
    assert relay.wait(60) == 0 and "Traceback" not in deck.log
    _, ask = deck.relay_with_panel(relay_port, port, "--strength", 1, "--panel-token", TOKEN)
    assert ask("GET", f"/settings?token={TOKEN}").body == before | {"clarity": 1.0}
    for wrong in ({}, {"Authorization": "Bearer é"}, {"Authorization": f"Bearer {TOKEN[:-1]}"}):
        assert [ask(*request, **wrong).status for request in requests] == [401] * 3
    assert ask("GET", "/status", Host="topside:80", Authorization=f"Bearer {TOKEN}").status == 200
    assert TOKEN not in deck.log


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_settings_file_of_version_1_as_editors_save_it(tmp_path, encoding):
    text = '{\r\n "format_version": 1,\r\n "look": {"clarity": 1, "smoothing": 0.5}\r\n}\r\n'
    (tmp_path / "relay.json").write_bytes(text.encode(encoding))
    assert read_settings(tmp_path / "relay.json") == {"clarity": 1.0, "smoothing": 0.5}


@pytest.mark.parametrize(
    ("stored", "cause"),
    [({"format_version": 2, "look": {}}, "is 2"), ({"format_version": 1, "look": {"clarity": 5}}, "clarity"), ([], "")],
)
def test_a_bad_settings_file_is_named(tmp_path, stored, cause):
    (tmp_path / "relay.json").write_text(json.dumps(stored))
    with pytest.raises(RestoreError, match=f"relay.json.*{cause}"):
        read_settings(tmp_path / "relay.json")


@pytest.fixture
def browser(deck):
    pytest.importorskip("selenium", reason="selenium is not installed; `make test` brings it")
    if missing := deck.rig.find_missing_browser():
        pytest.skip(missing)
    return deck.enter(deck.rig.browser())


def test_a_pilot_drives_the_page_and_each_change_is_in_the_video(deck, browser):
    relay_port, (port, frames) = deck.rig.free_port(), deck.screen()
    deck.folder = deck.folder / "<img src=x id=injected>"
    deck.folder.mkdir()
    relay, ask = deck.relay_with_panel(relay_port, port, "--smoothing", 0)
    camera = deck.rolling_camera(relay_port, None)

    def find(selector):
        return browser.find_element("css selector", selector)

    def page_says(selector, text):
        deck.wait(lambda: text in find(selector).text)

    def video_turns_to(expected, *others):
        def is_nearest():
            distances = [deck.distance(frames[-1], each) for each in (expected, *others)]
            return distances[0] < min(6, *distances[1:])

        frames.clear()
        deck.wait(lambda: frames and is_nearest())

    browser.get(f"http://127.0.0.1:{ask.port}/")
    page_says("#alarm", "No video")
    camera.scene = SCENE
    page_says("#state", "Restoring.")
    full = restored(SCENE)
    video_turns_to(full, SCENE)
    assert not find("#alarm").is_displayed() and find("#rate").text.endswith("FPS") and "GB" in find("#disk").text
    assert all(SETTINGS[name].help in find(f"#field-{name}").text for name in LIVE)

    def picture_is_split_at(share):
        shot = cv2.imdecode(np.frombuffer(find("#picture").screenshot_as_png, np.uint8), 1)[..., ::-1]
        expected = np.hstack([SCENE[:, : int(320 * share)], full[:, int(320 * share) :]])
        return deck.distance(cv2.resize(shot, (320, 180), interpolation=cv2.INTER_AREA)[110:], expected[110:]) < 6

    deck.wait(lambda: picture_is_split_at(0.5))
    find("#split").send_keys("\ue011")  # Home
    deck.wait(lambda: picture_is_split_at(0))

    find("#bypass").click()
    video_turns_to(SCENE, full)
    find("#bypass").click()
    video_turns_to(full, SCENE)
    for _ in range(5):
        find("#field-strength .less").click()
    video_turns_to(restored(SCENE, strength=0.5), full, SCENE)
    find("#set-strength").send_keys("\ue010")  # End
    find("#set-clarity").send_keys("\ue010")
    video_turns_to(restored(SCENE, clarity=1), full)
    find("#set-clarity").send_keys("\ue011")
    video_turns_to(full, restored(SCENE, clarity=1))

    def unrest():
        frames.clear()
        deck.wait(lambda: len(frames) > 4)
        return np.var(frames[-4:], axis=0).mean()

    for name, spoiled in (("denoise", noisy), ("desnow", snowy)):
        camera.scene = map(spoiled, itertools.repeat(np.random.default_rng(0)))
        without = min(unrest() for _ in range(2))
        find(f"#set-{name}").send_keys("\ue010")
        deck.wait(lambda without=without: unrest() < 0.8 * without)
        find(f"#set-{name}").send_keys("\ue011")
    camera.scene = SCENE
    find("#field-smoothing .more").click()
    deck.wait(lambda: ask("GET", "/settings").body == LIVE | {"bypass": False, "locked": False})
    video_turns_to(full, SCENE)

    find("#locked").click()
    page_says("#state", "locked correction")
    video_turns_to(full, SCENE)
    restorer, water = Restorer("retinex", "onnxruntime"), OTHER_WATER
    camera.scene = water
    locked = restorer.apply_lock(water, restorer.fit_lock([SCENE]))
    video_turns_to(locked, restored(water))
    find("#locked").click()
    video_turns_to(restored(water), locked)

    find("#record").click()
    deck.wait(lambda: find("#details").text.count("Recording") == 2)
    find("#snapshot").click()
    page_says("#reply", "restored.png")
    find("#record").click()
    deck.wait(lambda: find("#reply").text.startswith("Saved") and ".mkv" in find("#reply").text)
    assert "<img src=x" in find("#reply").text and not browser.find_elements("id", "injected")
    for kind, expected in (("raw", water), ("restored", restored(water))):
        (snapshot,), (recording,) = (deck.folder.glob(f"*-{kind}.{ending}") for ending in ("png", "mkv"))
        with av.open(str(recording)) as container:
            first = next(container.decode(video=0)).to_ndarray(format="rgb24")
        assert all(deck.distance(each, expected) < 6 for each in (first, cv2.imread(str(snapshot))[..., ::-1]))

    find("#set-clarity").send_keys("\ue010")
    deck.wait(lambda: ask("GET", "/settings").body["clarity"] == 1)
    find("#save").click()
    page_says("#reply", "settings.json")
    camera.scene = None
    page_says("#alarm", "No video")
    page_says("#alarm", "Waiting for video")
    camera.scene = water
    page_says("#problem", "Waiting for video")
    relay.kill()
    page_says("#alarm", "The relay is not answering")
    deck.relay_with_panel(relay_port, port, panel_port=ask.port)
    page_says("#state", "Restoring.")
    video_turns_to(restored(water, clarity=1), restored(water))
    assert not find("#alarm").is_displayed() and find("#field-clarity output").text == "1.00"


def test_cockpit_may_frame_the_page_and_another_site_can_neither_frame_see_nor_steer(deck, browser):
    relay_port = deck.rig.free_port()
    _, ask = deck.relay_with_panel(relay_port, deck.screen()[0], "--panel-frame", "http://own.localhost:*")
    panel = f"http://127.0.0.1:{ask.port}"
    deck.rolling_camera(relay_port, SCENE)
    (deck.folder / "site.html").write_text(f'<iframe src="{panel}/" width=340 height=500></iframe>')
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=deck.folder)
    site = deck.enter(http.server.ThreadingHTTPServer((deck.rig.HOST, 0), handler))
    threading.Thread(target=site.serve_forever, daemon=True).start()

    def open_framed(address):
        browser.get(address)
        browser.switch_to.frame(0)
        return browser.find_elements("id", "state")

    served = [
        f"http://{host}:{site.server_port}/site.html" for host in ("localhost", "own.localhost", "other.localhost")
    ]
    for cockpit in [(deck.folder / "site.html").as_uri(), *served[:2]]:
        (state,) = open_framed(cockpit)
        deck.wait(lambda state=state: state.text == "Restoring.")
        assert browser.execute_script("return document.documentElement.scrollWidth") <= 340
    assert not open_framed(served[2])

    browser.switch_to.default_content()
    attempts = """
        const [panel, done] = arguments, picture = new Image();
        picture.src = `${panel}/picture.jpg`;
        Promise.allSettled([
          picture.decode(),
          fetch(`${panel}/settings`, {method: "PATCH", body: '{"bypass": true}'}),
          fetch(`${panel}/status`),
          fetch(`${panel}/recording/start`, {method: "POST", mode: "no-cors"}),
        ]).then((results) => done(results.slice(0, 3).map((each) => each.status)));
    """
    deck.wait(lambda: ask("GET", "/picture.jpg").status == 200)
    assert browser.execute_async_script(attempts, panel) == ["rejected"] * 3
    assert not ask("GET", "/settings").body["bypass"] and not ask("GET", "/status").body["recordings"]
    site.shutdown()
