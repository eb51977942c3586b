"""The panel of a running relay: its HTTP, its guards and its stored settings."""

import json
import socket

import pytest

from uw_restore_core import RestoreError
from uw_restore_core.look import SETTINGS
from uw_restore_core.media.reef import render_scene
from uw_restore_tools.relay.saved_settings import read_settings

SCENE = render_scene(320, 180)
LIVE = {name: setting.default for name, setting in SETTINGS.items() if setting.live}
TOKEN = "0123456789abcdef"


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
    for body in ({}, {"settings": before, "recording": {"running": True}, "lock": [1]}, {"settings": 1}):
        assert ask("POST", "/resume", body).status == 400
    assert ask("PATCH", "/settings", b" " * 100_000).status == 413

    film = deck.camera(relay_port, SCENE)
    deck.wait(lambda: ask("GET", "/picture.jpg").status == 200, film)
    assert ask("GET", "/picture.jpg?split=nan").status == 400
    requests = [("PATCH", "/settings", {"bypass": True}), ("POST", "/recording/start"), ("GET", "/picture.jpg")]
    requests += [("GET", "/status"), ("POST", "/resume", {})]
    for foreign in (
        {"Origin": "http://site.invalid"},
        {"Origin": "null"},
        {"Origin": f"http://127.0.0.1:{ask.port + 1}"},
        {"Host": f"site.invalid:{ask.port}", "Origin": f"http://site.invalid:{ask.port}"},
        {"Host": "127.0.0.1.site.invalid"},
        {"Sec_Fetch_Site": "cross-site"},
        {"Sec_Fetch_Site": "same-site"},
    ):
        assert [ask(*request, **foreign).status for request in requests] == [403] * 5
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
        assert [ask(*request, **wrong).status for request in requests] == [401] * 5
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
