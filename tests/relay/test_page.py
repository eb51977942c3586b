"""The page in a real browser, on a real relay. One of each serves every test that does not end the relay."""

import functools
import http.server
import itertools
import re
import runpy
import shutil
import socket
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest

from uw_restore_core import Restorer
from uw_restore_core.look import SETTINGS
from uw_restore_core.media.reef import render_scene

Pilot = runpy.run_path(str(Path(__file__).with_name("pilot.py")))["Pilot"]

SCENE = render_scene(320, 180)
OTHER_WATER = (SCENE * np.float32([1.6, 0.9, 0.55])).clip(0, 255).astype(np.uint8)
LIVE = {name: setting.default for name, setting in SETTINGS.items() if setting.live}
AT_REST = LIVE | {"bypass": False, "locked": False}
PHONE, FRAME = (390, 844), (400, 300)
SIZES = [PHONE, FRAME, (1024, 768), (1366, 768)]
HOME, END, ENTER = "\ue011", "\ue010", "\ue007"

# As Cockpit's widget does: no frame is made until the address has answered a fetch.
COCKPIT = """<!doctype html><body style="margin: 0"><input id="own" style="position: absolute; left: 410px"><script>
const address = location.hash.slice(1);
fetch(address, {cache: "no-store"})
  .then((reply) => reply.ok, () => fetch(address, {mode: "no-cors", cache: "no-store"}).then(() => true))
  .then((ready) => {
    const frame = document.createElement("iframe");
    Object.assign(frame, {src: address, width: 400, height: 300, frameBorder: 0});
    frame.onload = () => (frame.dataset.loaded = true);
    if (ready) document.body.append(frame);
  });
</script>"""


def restored(rgb, **look):
    return Restorer("retinex", "onnxruntime", **look)(rgb)


def start_browser(deck, name):
    pytest.importorskip("selenium", reason="selenium is not installed; `make test` brings it")
    if missing := deck.rig.find_missing_browser(name):
        pytest.skip(missing)
    return deck.enter(deck.rig.browser(name))


def start_vehicle(deck):
    """A camera, a relay that ``start`` starts anew, and the frames on the pilot's screen."""
    camera_port, (port, frames), panel_port = (
        deck.rig.free_port(),
        deck.screen(),
        deck.rig.free_port(socket.SOCK_STREAM),
    )
    folder = deck.folder / "<img src=x id=injected>"
    folder.mkdir()
    vehicle = SimpleNamespace(camera=deck.rolling_camera(camera_port, SCENE), frames=frames, folder=folder)

    def start():
        options = "--folder", folder, "--panel-frame", "http://own.test:*"
        how = {"panel_port": panel_port, "program": [Path(__file__).with_name("overloaded_relay.py")]}
        vehicle.relay, vehicle.ask = deck.relay_with_panel(camera_port, port, *options, **how)

    def shows(expected, *others):
        def is_nearest():
            distances = [deck.distance(frames[-1], each) for each in (expected, *others)]
            return distances[0] < min(6, *distances[1:])

        frames.clear()
        deck.wait(lambda: frames and is_nearest())

    start()
    vehicle.start, vehicle.shows, vehicle.address = start, shows, f"http://127.0.0.1:{panel_port}/"
    vehicle.settings = lambda: vehicle.ask("GET", "/settings").body
    return vehicle


@pytest.fixture(scope="module")
def chromium(shared_deck):
    browser = start_browser(shared_deck, "chromium")
    browser.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": "delete AbortSignal.timeout"})
    return browser


@pytest.fixture(scope="module")
def shared_vehicle(shared_deck):
    return start_vehicle(shared_deck)


@pytest.fixture
def pilot(chromium, shared_deck):
    yield Pilot(chromium, shared_deck.wait)
    chromium.get("about:blank")


@pytest.fixture
def vehicle(shared_vehicle):
    vehicle = shared_vehicle
    vehicle.camera.scene = SCENE
    vehicle.ask("PATCH", "/settings", AT_REST)
    vehicle.ask("POST", "/recording/stop")
    shutil.rmtree(vehicle.folder, ignore_errors=True)
    vehicle.folder.mkdir()
    yield vehicle
    vehicle.camera.scene = None


@pytest.fixture(scope="module")
def cockpit(shared_deck):
    """Gives the address of a stand-in for Cockpit, on a host or as a file, that embeds a panel."""
    page = shared_deck.folder / "cockpit.html"
    page.write_text(COCKPIT)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=shared_deck.folder)
    with http.server.ThreadingHTTPServer((shared_deck.rig.HOST, 0), handler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        yield (
            lambda host, panel: (
                (f"http://{host}:{site.server_port}/{page.name}" if host else page.as_uri()) + f"#{panel}"
            )
        )
        site.shutdown()


def open_panel(pilot, vehicle, size=(1024, 768), cockpit=None):
    if size == FRAME:
        pilot.open(cockpit("blueos-avahi.local", vehicle.address))
        pilot.enter_frame()
    else:
        pilot.open(vehicle.address, size)
    pilot.sees("#state", "Restoring.")


def test_each_control_changes_the_video(pilot, vehicle):
    open_panel(pilot, vehicle)
    shown = [name for name in LIVE if pilot.find(f"#field-{name}").is_displayed()]
    assert sorted(shown) == ["clarity", "exposure"]
    pilot.show_the_rest()
    assert all(SETTINGS[name].help in pilot.text(f"#field-{name}") for name in LIVE)

    full = restored(SCENE)
    pilot.tap("#bypass")
    vehicle.shows(SCENE, full)
    pilot.tap_again("#bypass")
    vehicle.shows(full, SCENE)
    for _ in range(5):
        pilot.tap("#field-strength .less")
    vehicle.shows(restored(SCENE, strength=0.5), full, SCENE)
    for name, key, value in (("clarity", END, 1), ("exposure", HOME, -2), ("warmth", END, 1), ("saturation", HOME, 0)):
        pilot.tap("#defaults")
        pilot.wait(lambda: vehicle.settings() == AT_REST)
        pilot.find(f"#set-{name}").send_keys(key)
        vehicle.shows(restored(SCENE, **{name: value}), full)
        pilot.sees(f"#field-{name} output", f"{value:.2f}")


@pytest.mark.parametrize("name", ["denoise", "desnow"])
def test_cleaning_calms_the_video(pilot, vehicle, name):
    dice = np.random.default_rng(0)

    def spoiled():
        specks = np.zeros(SCENE.shape[:2], np.float32)
        specks[dice.integers(0, 180, 60), dice.integers(0, 320, 60)] = 900
        added = cv2.GaussianBlur(specks, (0, 0), 1.2)[..., None] if name == "desnow" else dice.normal(0, 6, SCENE.shape)
        return (SCENE + added).clip(0, 255).astype(np.uint8)

    def unrest():
        vehicle.frames.clear()
        pilot.wait(lambda: len(vehicle.frames) > 4)
        return np.var(vehicle.frames[-4:], axis=0).mean()

    vehicle.camera.scene = (spoiled() for _ in itertools.count())
    open_panel(pilot, vehicle)
    pilot.show_the_rest()
    without = min(unrest() for _ in range(2))
    pilot.find(f"#set-{name}").send_keys(END)
    pilot.wait(lambda: unrest() < 0.8 * without)


def test_a_cleaner_that_cannot_keep_up_is_named_with_the_height_that_would(pilot, vehicle, cockpit):
    open_panel(pilot, vehicle, FRAME, cockpit)
    vehicle.ask("PATCH", "/settings", {"denoise": 1})
    pilot.wait(lambda: re.search(r"cannot keep up.* --max-height \d+", pilot.text("#state")))
    assert pilot.in_view("#state") and pilot.in_view("#bypass")


@pytest.mark.parametrize("size", [PHONE, FRAME])
def test_only_a_sideways_drag_moves_a_slider(pilot, vehicle, cockpit, size):
    open_panel(pilot, vehicle, size, cockpit)
    pilot.show_the_rest()
    track, scrolled = "#field-exposure .track", "return document.querySelector('main').scrollTop"
    for right, down in ((0, -60), (15, -60), (45, -45), (10, 0), (0, 0)):
        pilot.run("document.querySelector('main').scrollTop = 0")
        start = pilot.point(track, 0.2)
        pilot.swipe(start, right, down)
        if down == -60:
            pilot.wait(lambda: pilot.run(scrolled) > 20)
    # Changes go out in order, so one that the finger had made would have come before this.
    pilot.swipe(pilot.point("#field-clarity .track", 0.3), right=100, down=8)
    pilot.wait(lambda: 0.3 < vehicle.settings()["clarity"] < 0.6)
    assert vehicle.settings() | {"clarity": 0} == AT_REST


def test_a_second_tap_does_not_undo_the_first(pilot, vehicle):
    def tap_twice(selector):
        """Both taps carry the page's own time, so that a busy machine cannot part them."""
        pilot.run("const now = performance.now(); performance.now = () => now")
        pilot.tap(selector)
        pilot.tap(selector)
        pilot.settle()
        pilot.tap(selector)  # The relay has confirmed it by now, and the button has changed.
        pilot.settle()
        pilot.run("delete performance.now")

    open_panel(pilot, vehicle, PHONE)
    tap_twice("#record")
    pilot.sees("#recording", "Recording raw and restored")
    time.sleep(1.1)
    tap_twice("#record")
    pilot.sees("#reply", "Saved")
    assert pilot.text("#record") == "Record" and len(list(vehicle.folder.iterdir())) == 2
    tap_twice("#bypass")
    assert vehicle.settings()["bypass"]


def check_the_layout(pilot, vehicle, cockpit, size):
    open_panel(pilot, vehicle, size, cockpit)
    always = ["#bypass", "#record", "#more", "#state", "#recording"]
    assert all(map(pilot.in_view, [*always, "#field-clarity .more", "#field-exposure .more"]))
    pilot.wait(lambda: pilot.text("#right-label") == "Restored")
    pilot.show_the_rest()
    places = [pilot.find(each).rect for each in ("#bypass", "#record")]
    vehicle.ask("POST", "/recording/start")
    shutil.rmtree(vehicle.folder)
    pilot.sees("#alarm", "has stopped")
    for end in (0, 9999):
        pilot.run(f"document.querySelectorAll('main, section').forEach((each) => each.scrollTop = {end})")
        assert [each for each in (*always, "#alarm", "#resume") if not pilot.in_view(each)] == []
    assert [pilot.find(each).rect for each in ("#bypass", "#record")] == places
    assert pilot.run("const main = document.querySelector('main'); return main.scrollWidth <= main.clientWidth")
    pilot.tap("#dismiss")
    pilot.wait(lambda: not pilot.find("#alarm").is_displayed())


@pytest.mark.parametrize("size", SIZES)
def test_the_state_alarms_and_bypass_are_always_in_view(pilot, vehicle, cockpit, size):
    check_the_layout(pilot, vehicle, cockpit, size)


def test_in_firefox_too(deck, vehicle, cockpit):
    pilot = Pilot(start_browser(deck, "firefox"), deck.wait)
    for size in SIZES:
        check_the_layout(pilot, vehicle, cockpit, size)
    pilot.tap("#field-clarity .track")
    pilot.sees("#field-clarity output", "0.50")
    pilot.tap("#bypass")
    vehicle.shows(SCENE, restored(SCENE))


def test_on_a_slow_link_the_picture_is_marked_as_stale_and_nothing_is_shown_before_it_is_confirmed(pilot, vehicle):
    def set_latency(milliseconds):
        unlimited = {"offline": False, "downloadThroughput": -1, "uploadThroughput": -1}
        pilot.devtools("Network.emulateNetworkConditions", latency=milliseconds, **unlimited)

    open_panel(pilot, vehicle)
    pilot.wait(lambda: not pilot.find("#stale").is_displayed())
    pilot.devtools("Network.enable")
    set_latency(2000)
    try:
        # The page's own timers keep their order, however busy the machine is.
        a_second_after_a_picture = """
            const done = arguments[0], $ = (id) => document.getElementById(id);
            let timer;
            const wait = () => { clearTimeout(timer); timer = setTimeout(() => done($("stale").innerText), 1000); };
            $("picture").addEventListener("load", wait);
            wait();
        """
        assert pilot.browser.execute_async_script(a_second_after_a_picture)
        press_and_look = """
            const $ = (selector) => document.querySelector(selector);
            $("#bypass").click(); $("#field-clarity .more").click();
            return [$("#bypass").textContent, $("#field-clarity output").textContent];
        """
        assert pilot.run(press_and_look) == ["Bypass", "0.00"]
        pilot.sees("#state", "No news from the relay")
        pilot.sees("#bypass", "ON")
        assert pilot.find("#stale").is_displayed()  # Pictures come, but each is old by then.
    finally:
        set_latency(0)
    pilot.wait(lambda: not pilot.find("#stale").is_displayed())
    pilot.sees("#field-clarity output", "0.10")


def test_a_relay_that_stops_confirms_nothing_and_its_restart_is_an_alarm_that_offers_to_resume(pilot, deck):
    vehicle, restorer = start_vehicle(deck), Restorer("retinex", "onnxruntime")
    open_panel(pilot, vehicle, PHONE)
    pilot.show_the_rest()
    pilot.tap("#field-clarity .more")
    pilot.sees("#field-clarity output", "0.10")
    pilot.tap("#save")
    pilot.sees("#reply", "settings.json")
    pilot.tap("#field-exposure .less")
    pilot.tap("#locked")
    pilot.wait(lambda: vehicle.ask("GET", "/status").body["lock"])
    pilot.tap("#record")
    pilot.sees("#recording", "Recording raw and restored")
    before = vehicle.ask("GET", "/status").body

    vehicle.relay.kill()
    pilot.sees("#state", "The relay is not answering")
    pilot.tap_again("#bypass")
    pilot.sees("#reply", "did not confirm")
    assert pilot.text("#bypass") == "Bypass" and "Recording" not in pilot.text()

    vehicle.camera.scene = OTHER_WATER
    vehicle.start()
    pilot.sees("#alarm", "The relay restarted. The recording ended. The colour lock was lost. The settings were reset.")
    assert vehicle.settings() == AT_REST | {"clarity": 0.1}
    pilot.browser.refresh()
    pilot.sees("#state", "Restoring.")
    assert pilot.in_view("#alarm")
    pilot.tap("#resume")
    pilot.sees("#recording", "Recording raw and restored")
    darker = Restorer("retinex", "onnxruntime", exposure=-0.25)
    vehicle.shows(darker.apply_lock(OTHER_WATER, restorer.fit_lock([SCENE])), darker(OTHER_WATER))
    after = vehicle.ask("GET", "/status").body
    assert (after["settings"], after["lock"]) == (before["settings"], before["lock"])
    assert (after["lock"]["model"], after["lock"]["terms"]) == ("retinex", "non-commercial")
    assert not pilot.find("#alarm").is_displayed() and len(list(vehicle.folder.iterdir())) == 4


def test_recording_is_claimed_only_while_bytes_reach_a_file(pilot, vehicle):
    def saved():
        pilot.tap_again("#record")
        pilot.sees("#record", "Record")
        pilot.wait(lambda: pilot.text("#reply"))
        return [Path(each) for each in re.findall(r"/.*?\.mkv", pilot.text("#reply"))]

    vehicle.camera.scene = None
    pilot.open(vehicle.address)
    pilot.sees("#state", "Waiting for video")
    pilot.tap("#record")
    pilot.sees("#recording", "Not recording: waiting for video")
    assert "Recording" not in pilot.text()
    assert saved() == [] and "Saved" not in pilot.text() and not list(vehicle.folder.iterdir())

    vehicle.camera.scene = SCENE
    pilot.tap_again("#record")
    pilot.wait(
        lambda: re.fullmatch(r"Recording raw and restored: [\d.]+ .B\. [\d.]+ .B free\.", pilot.text("#recording"))
    )
    shutil.rmtree(vehicle.folder)
    pilot.sees("#alarm", "the file has been removed")
    assert "Recording" not in pilot.text() and "Saved" not in pilot.text()

    pilot.tap("#resume")
    pilot.sees("#recording", "Recording raw and restored")
    vehicle.camera.scene = None
    pilot.sees("#recording", "Not recording: waiting for video")
    assert pilot.text("#stale") == "No video"
    for path, expected in zip(saved(), (SCENE, restored(SCENE)), strict=True):
        with av.open(str(path)) as container:
            assert cv2.absdiff(next(container.decode(video=0)).to_ndarray(format="rgb24"), expected).mean() < 8
    assert "<img src=x" in pilot.text("#reply") and not pilot.browser.find_elements("id", "injected")

    vehicle.camera.scene = SCENE
    pilot.show_the_rest()
    pilot.sees("#problem", "Waiting for video")


def test_what_a_lock_turns_off_is_shown_as_off(pilot, vehicle):
    restorer = Restorer("retinex", "onnxruntime")
    vehicle.ask("PATCH", "/settings", {"clarity": 1})
    open_panel(pilot, vehicle)
    vehicle.shows(restored(SCENE, clarity=1), restored(SCENE))
    pilot.show_the_rest()
    pilot.tap("#locked")
    pilot.sees("#field-clarity output", "off while locked")
    vehicle.shows(restored(SCENE), restored(SCENE, clarity=1))
    assert [pilot.text(f"#field-{name} output") for name in ("strength", "exposure")] == ["fixed by the lock", "0.00"]
    pilot.tap("#field-clarity .less")

    vehicle.camera.scene = OTHER_WATER
    locked = restorer.apply_lock(OTHER_WATER, restorer.fit_lock([SCENE]))
    vehicle.shows(locked, restored(OTHER_WATER))
    pilot.tap_again("#locked")
    pilot.sees("#field-clarity output", "1.00")
    vehicle.shows(restored(OTHER_WATER, clarity=1), locked)


def test_a_snapshot_is_called_restored_only_if_it_is(pilot, vehicle, deck):
    open_panel(pilot, vehicle)
    pilot.show_the_rest()
    vehicle.shows(restored(SCENE), SCENE)
    pilot.tap("#snapshot")
    pilot.sees("#reply", "restored.png")
    for kind, expected in (("raw", SCENE), ("restored", restored(SCENE))):
        (path,) = vehicle.folder.glob(f"*-{kind}.png")
        assert deck.distance(cv2.imread(str(path))[..., ::-1], expected) < 6
    pilot.tap("#bypass")
    pilot.sees("#right-label", "Raw")
    pilot.tap("#snapshot")
    pilot.sees("#reply", "no restored picture")
    assert [len(list(vehicle.folder.glob(f"*-{kind}.png"))) for kind in ("raw", "restored")] == [2, 1]


def test_the_line_stands_where_the_picture_is_split_after_back_too(pilot, vehicle, deck):
    def split():
        """Where the line is, if raw meets restored there."""
        view = pilot.find("#view")
        share = (pilot.find("#divider").rect["x"] - view.rect["x"]) / view.rect["width"]
        shot = cv2.imdecode(np.frombuffer(view.screenshot_as_png, np.uint8), 1)[..., ::-1]
        expected = np.hstack([SCENE[:, : int(320 * share)], full[:, int(320 * share) :]])
        error = deck.distance(cv2.resize(shot, (320, 180), interpolation=cv2.INTER_AREA)[110:], expected[110:])
        return round(share, 1) if error < 6 else None

    full = restored(SCENE)
    open_panel(pilot, vehicle, PHONE)
    pilot.wait(lambda: split() == 0.5)
    pilot.swipe(pilot.point("#view"), right=-0.4 * pilot.find("#view").rect["width"])
    pilot.wait(lambda: split() == 0.1)
    pilot.browser.get(vehicle.address + "page.css")
    pilot.browser.back()
    pilot.wait(lambda: split() == float(pilot.find("#split").get_property("value")))


def test_keys_keep_their_place_and_plus_stops_at_the_sliders_end(pilot, vehicle):
    vehicle.ask("PATCH", "/settings", {"smoothing": 1.85})
    open_panel(pilot, vehicle)
    for selector in ("#more", "#bypass", "#record", *["#field-smoothing .more"] * 3, "#field-warmth .more"):
        pilot.find(selector).send_keys(ENTER)
        pilot.settle()
        assert pilot.browser.switch_to.active_element == pilot.find(selector)
    pilot.wait(lambda: vehicle.settings()["warmth"] == 0.1)
    assert vehicle.settings() == AT_REST | {"smoothing": 2, "warmth": 0.1, "bypass": True}


@pytest.mark.parametrize("host", ["blueos-avahi.local", "localhost", "own.test", None])
def test_cockpit_shows_the_page_and_keeps_its_keyboard(pilot, vehicle, cockpit, host):
    pilot.open(cockpit(host, vehicle.address))
    pilot.find("#own").click()
    pilot.enter_frame()
    pilot.sees("#state", "Restoring.")
    pilot.find("#bypass").click()
    pilot.sees("#bypass", "ON")
    pilot.browser.switch_to.default_content()
    assert pilot.run("return document.activeElement.id") == "own"


def test_another_site_can_neither_frame_see_nor_steer(pilot, vehicle, cockpit):
    pilot.open(cockpit("other.test", vehicle.address))
    pilot.enter_frame()
    assert not pilot.browser.find_elements("id", "state")
    attempts = """
        const [panel, done] = arguments, picture = new Image();
        picture.src = `${panel}picture.jpg`;
        Promise.allSettled([
          picture.decode(),
          fetch(`${panel}settings`, {method: "PATCH", body: '{"bypass": true}'}),
          fetch(`${panel}status`),
          fetch(`${panel}recording/start`, {method: "POST", mode: "no-cors"}),
        ]).then((results) => done(results.map((each) => each.status)));
    """
    pilot.wait(lambda: vehicle.ask("GET", "/picture.jpg").status == 200)
    for host in ("other.test", "blueos-avahi.local"):
        pilot.open(cockpit(host, vehicle.address))
        assert pilot.browser.execute_async_script(attempts, vehicle.address) == ["rejected"] * 4
    assert vehicle.settings() == AT_REST and not list(vehicle.folder.iterdir())
