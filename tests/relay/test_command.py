"""`uw-restore relay` from each kind of input, with each option."""

import base64
import contextlib
import os
import re
import resource
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from uw_restore_core import RestoreError, Restorer
from uw_restore_core.lock import Lock
from uw_restore_core.media import nal_units
from uw_restore_core.media.reef import render_scene
from uw_restore_core.media.video_codec import H264, VideoDecoder, VideoEncoder
from uw_restore_tools.cli import app
from uw_restore_tools.relay.inputs.camera import RtspInput
from uw_restore_tools.relay.rtp.datagrams import Packetiser

SCENE = render_scene(320, 180)
RESTORED = Restorer("retinex", "onnxruntime")(SCENE)
MODEL = ("--model", "retinex", "--backend", "onnxruntime")


def looks_like(frames, expected):
    return bool(frames) and cv2.absdiff(*(cv2.blur(each, (5, 5)) for each in (frames[-1], expected))).mean() < 7


def test_a_file_plays_to_its_end_at_its_own_rate_in_split_screen(deck):
    (port, frames), record = deck.screen(), deck.folder / "new folder/copy.mp4"
    relay = deck.relay(deck.clip([SCENE] * 60), port, *MODEL, "--compare", "--record", record)
    assert relay.wait(120) == 0 and re.search(r"Sent \d+ of 60 frames", deck.log)
    deck.wait(lambda: looks_like(frames, np.hstack([SCENE[:, :160], RESTORED[:, 160:]])))
    assert not looks_like([RESTORED], SCENE)
    with av.open(str(record)) as container:
        times = [each.time for each in container.decode(video=0)]
    assert f"Sent {len(times)} of" in deck.log and times[-1] > 1.5


def test_clarity_and_a_mask_reach_the_restorer(deck):
    mask = np.full(SCENE.shape[:2], 255, np.uint8)
    mask[:, :120] = 0
    cv2.imwrite(str(deck.folder / "mask.png"), mask)
    scene = SCENE.copy()
    scene[:, :120] = (250, 120, 20)
    port, frames = deck.screen()
    deck.relay(deck.clip([scene] * 90), port, *MODEL, "--clarity", 1, "--mask", deck.folder / "mask.png")
    both, *others = (
        Restorer("retinex", "onnxruntime", **options)(scene)
        for options in ({"clarity": 1, "mask": mask}, {"clarity": 1}, {"mask": mask})
    )
    deck.wait(lambda: looks_like(frames, both))
    assert all(cv2.norm(frames[-1], both) < cv2.norm(frames[-1], other) for other in others)


def test_max_height_gives_one_size_under_bypass_too_and_the_raw_recording_keeps_the_cameras(deck):
    (port, frames), relay_port, raw = deck.screen(), deck.rig.free_port(), deck.folder / "raw.mkv"
    relay, ask = deck.relay_with_panel(relay_port, port, "--max-height", 90, "--record-raw", raw)
    film = deck.camera(relay_port, SCENE)
    for bypass, expected in ((False, RESTORED), (True, SCENE)):
        ask("PATCH", "/settings", {"bypass": bypass})
        small = cv2.resize(expected, (160, 90), interpolation=cv2.INTER_AREA)
        deck.wait(lambda small=small: len(frames) > 10 and looks_like(frames, small), film)
    relay.terminate()
    assert relay.wait(60) == 0 and {each.shape for each in frames} == {(90, 160, 3)}
    assert sum("non-commercial" in line for line in deck.log.splitlines()) == 1
    with av.open(str(raw)) as container:
        assert next(container.decode(video=0)).height == 180


def test_a_stored_lock_is_applied(deck):
    Lock(np.eye(4, dtype=np.float32)[[2, 1, 0]]).write(deck.folder / "swap.json")
    port, frames = deck.screen()
    deck.relay(deck.clip([SCENE] * 90), port, "--lock", deck.folder / "swap.json")
    deck.wait(lambda: looks_like(frames, SCENE[..., ::-1].copy()))


def test_raw_video_flows_while_the_model_fails(deck):
    (port, frames), relay_port, broken = deck.screen(), deck.rig.free_port(), deck.folder / "broken"
    relay = deck.relay(relay_port, port, *MODEL, program=(Path(__file__).with_name("scripted_relay.py"), broken))
    film = deck.camera(relay_port, SCENE)
    deck.wait(lambda: looks_like(frames, RESTORED), film)
    broken.touch()
    deck.wait(lambda: looks_like(frames, SCENE) and "CUDA error 719" in deck.log, film)
    broken.unlink()
    deck.wait(lambda: looks_like(frames, RESTORED), film)
    assert re.search(r"320x180, in [\d.]+ FPS, out [\d.]+ FPS, [\d.]+ Mbit/s, delay \d+ ms, lost packets 0", deck.log)
    relay.terminate()
    assert relay.wait(60) == 0 and "Traceback" not in deck.log


def test_it_listens_only_where_it_is_told_and_outlives_a_missing_viewer_and_stray_datagrams(deck):
    relay_port, stray = deck.rig.free_port(), deck.socket()
    relay, film = deck.relay(relay_port, deck.rig.free_port()), deck.camera(relay_port, SCENE)
    deck.wait(lambda: "not RTP" in deck.log, lambda: stray.sendto(b"G" * 188, (deck.rig.HOST, relay_port)))
    deck.wait(lambda: "| Restoring." in deck.log, film)
    own = {os.readlink(link) for link in Path(f"/proc/{relay.pid}/fd").iterdir()}
    tables = [path for name in ("udp", "udp6", "tcp", "tcp6") if (path := Path(f"/proc/net/{name}")).exists()]
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    unconnected = [row[1] for row in rows if f"socket:[{row[9]}]" in own and row[2].endswith(":0000")]
    assert unconnected == [f"0100007F:{relay_port:04X}"] and "Cannot send" not in deck.log


@pytest.mark.parametrize("suffix", [".mkv", ".mp4", ".ts"])
def test_both_recordings_survive_a_crash(deck, suffix):
    relay_port, record, raw = deck.rig.free_port(), deck.folder / f"dive{suffix}", deck.folder / f"raw{suffix}"
    relay = deck.relay(relay_port, deck.screen()[0], *MODEL, "--record", record, "--record-raw", raw)

    def kept(record=record):
        frames = []
        with contextlib.suppress(av.FFmpegError, IndexError), av.open(str(record)) as container:
            frames.extend(each.to_ndarray(format="rgb24") for each in container.decode(video=0))
        return frames

    film = deck.camera(relay_port, SCENE)
    deck.wait(lambda: len(frames := kept()) > 30 and looks_like(frames[:-1], RESTORED), film)
    relay.send_signal(signal.SIGKILL)
    relay.wait()
    assert "has stopped" not in deck.log
    assert len(kept()) > 30 and looks_like(kept()[:-1], RESTORED)
    assert len(kept(raw)) > 15 and looks_like(kept(raw)[:-1], SCENE)


@pytest.mark.parametrize("flag", ["--record", "--record-raw"])
def test_a_full_disk_stops_the_recording_and_not_the_picture(deck, flag):
    (port, frames), relay_port = deck.screen(), deck.rig.free_port()
    relay, film = deck.relay(relay_port, port, flag, deck.folder / "dive.mkv"), deck.camera(relay_port, SCENE)
    deck.wait(lambda: "Waiting for video" in deck.log)
    resource.prlimit(relay.pid, resource.RLIMIT_FSIZE, (100_000, 100_000))
    deck.wait(lambda: "dive.mkv has stopped" in deck.log, film)
    frames.clear()
    deck.wait(lambda: len(frames) > 5, film)
    relay.terminate()
    assert relay.wait(60) == 1 and "Traceback" not in deck.log
    with av.open(str(deck.folder / "dive.mkv")) as container:
        assert next(container.decode(video=0)).width == 320


@pytest.mark.parametrize("log", ["/dev/full", "a closed pipe", "a pipe that nobody reads"])
def test_the_picture_goes_on_whatever_becomes_of_the_log(deck, log):
    (port, frames), relay_port, (reader, writer) = deck.screen(), deck.rig.free_port(), os.pipe()
    addresses = [f"udp://{deck.rig.HOST}:{each}" for each in (relay_port, port)]
    with open(reader, "rb") as far_end, open(writer, "wb") as pipe, open("/dev/full", "wb") as full:
        command = [sys.executable, "-m", "uw_restore_tools", "relay", *addresses, *MODEL]
        relay = deck.enter(subprocess.Popen(command, stderr=full if log == "/dev/full" else pipe))
        deck.enter(contextlib.ExitStack()).callback(relay.kill)
        if log == "a pipe that nobody reads":
            assert far_end.readline().startswith(b"Relaying")
            # As the model is announced. Opened anew, so that only this handle gives up when the pipe is full.
            filler = os.open(f"/proc/self/fd/{writer}", os.O_WRONLY | os.O_NONBLOCK)
            with open(filler, "wb", buffering=0) as filling:
                while filling.write(b"."):
                    pass
        else:
            far_end.close()
        film = deck.camera(relay_port, SCENE)
        deck.wait(lambda: relay.poll() is not None or (len(frames) > 30 and looks_like(frames, RESTORED)), film)
        assert relay.poll() is None


def serve_rtsp(connection, done, login="", udp=None, format="H264/90000"):
    """Just enough of an RTSP camera: 45 frames, with the parameter sets in its description alone.

    Given a socket as `udp`, it streams from that and refuses TCP.
    """
    units = nal_units.split(VideoEncoder(H264, key_interval=5).encode(SCENE).data)
    sets = ",".join(base64.b64encode(unit).decode() for unit in units if unit[0] & 31 in (7, 8))
    description = (
        f"v=0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 {format}\r\n"
        f"a=fmtp:96 packetization-mode=1;sprop-parameter-sets={sets};"
        "sampling=YCbCr-4:2:0;width=320;height=180;depth=8\r\na=control:video\r\n"
    )
    request = ""
    while not request.startswith("PLAY"):
        if not (request := connection.recv(4096).decode()):
            return
        body = description if request.startswith("DESCRIBE") else ""
        headers = [re.search(r"CSeq: \d+", request)[0], "Session: 1", f"Content-Length: {len(body)}"]
        state = "200 OK"
        if base64.b64encode(login.encode()).decode() not in request:
            state, request = "401 Unauthorized", ""
            headers.append('WWW-Authenticate: Basic realm="camera"')
        elif asked := re.search(r"client_port=(\d+)-\d+", request):
            headers.append(f"Transport: RTP/AVP;unicast;{asked[0]}")
            udp.connect(("127.0.0.1", int(asked[1])))
        elif request.startswith("SETUP") and udp:
            state = "461 Unsupported Transport"
        elif request.startswith("SETUP"):
            headers.append("Transport: RTP/AVP/TCP;unicast;interleaved=0-1")
        connection.sendall("\r\n".join([f"RTSP/1.0 {state}", *headers, "", body]).encode())
    encoder, rtp = VideoEncoder(H264, key_interval=5), Packetiser()
    for number in range(45):
        slices = [unit for unit in nal_units.split(encoder.encode(SCENE).data) if unit[0] & 31 not in (7, 8)]
        for datagram in rtp.datagrams(nal_units.join(slices), number / 30):
            if udp:
                udp.send(datagram)
            else:
                connection.sendall(b"$\0" + len(datagram).to_bytes(2, "big") + datagram)
        done.wait(1 / 30)


def rtsp_camera(deck, server, sessions, **camera):
    done = threading.Event()

    def serve():
        while not done.is_set():
            with contextlib.suppress(OSError), server.accept()[0] as connection:
                sessions()
                serve_rtsp(connection, done, **camera)

    server.listen()
    server.settimeout(0.05)
    deck.background(serve, done)


@pytest.mark.parametrize(
    ("login", "camera", "outcome"),
    [
        ("", {"udp": True}, "a picture"),
        ("pilot:R#f/?@ +%zz@", {"login": "pilot:R#f/?@ +%zz"}, "a picture"),
        ("pilot:wrong@", {"login": "pilot:right"}, "refuses the user name or the password"),
        ("", {"format": "RAW/90000"}, "sends uncompressed video"),
    ],
)
def test_an_rtsp_camera_gives_its_picture_or_the_true_cause(deck, login, camera, outcome):
    server, stopping, packets = deck.socket(socket.SOCK_STREAM), threading.Event(), []
    rtsp_camera(deck, server, lambda: None, **{**camera, "udp": camera.get("udp") and deck.socket()})
    source = RtspInput(f"{login}{deck.rig.HOST}:{server.getsockname()[1]}/main")
    deck.background(lambda: packets.extend(source.read(stopping, lambda _: None)), stopping)
    deck.wait(lambda: len(packets) > 10 or outcome in source.problem)
    pictures = [frame for each in packets if each.key for frame in VideoDecoder(H264).decode(each.data, None)]
    assert bool(pictures) == (outcome == "a picture")


def test_an_rtsp_camera_is_waited_for_and_rejoined_and_its_password_is_never_shown(deck):
    (port, frames), server, sessions = deck.screen(), deck.socket(socket.SOCK_STREAM), []
    deck.relay(f"rtsp://pilot:s3cret@{deck.rig.HOST}:{server.getsockname()[1]}/main", port, *MODEL)
    deck.wait(lambda: "cannot be read (Connection refused); trying again" in deck.log)
    rtsp_camera(deck, server, lambda: sessions.append(len(frames)))
    deck.wait(lambda: len(sessions) > 1 and len(frames) > sessions[1] + 5 and looks_like(frames, RESTORED))
    assert "s3cret" not in deck.log


def test_a_usb_camera_that_is_not_plugged_in_is_waited_for(deck):
    relay = deck.relay("/dev/v4l/by-id/not-plugged-in", deck.screen()[0])
    deck.wait(lambda: "cannot be read (No such file or directory); trying again" in deck.log)
    assert relay.poll() is None


@pytest.mark.parametrize(
    ("arguments", "explanation"),
    [
        ("{free} {free}", "hear its own output"),
        ("{taken} {out}", "send the camera to another"),
        ("{free} 127.0.0.1", "is not udp://HOST:PORT"),
        ("{free} udp://127.0.0.1:99999", "is not udp://HOST:PORT"),
        ("udp://127.0.0.1 {out}", "is not udp://HOST:PORT"),
        ("srt://127.0.0.1 {out}", "cannot read srt://"),
        ("absent.mp4 {out}", "absent.mp4 is not a file"),
        ("{free} {out} --bitrate 8000000", "Give megabits a second"),
        ("{free} {out} --bitrate nan", "Give megabits a second"),
        ("{free} {out} --max-height 1", "max_height"),
        ("{free} {out} --lock absent.json", "does not exist"),
        ("{free} {out} --record dive.avi", "no known ending"),
        ("dive.mkv {out} --record dive.mkv", "Name a new file"),
        ("dive.mkv {out} --record-raw dive.mkv", "Name a new file"),
        ("{free} {out} --panel 0.0.0.0:8080", "needs a token"),
        ("{free} {out} --panel 8080 --panel-token short", "16 or more"),
        ("{free} {out} --panel eighty", "Give a port"),
        ("{free} {out} --panel 8080 --panel-frame *", "Give a site"),
        ("{free} {out} --panel 8080 --folder absent", "is not a folder"),
        ("{free} {out} --panel 8080 --settings dive.mkv", "does not hold the relay's settings"),
        ("{free} {out} --colour-range tv", "no colour range"),
    ],
)
def test_a_mistake_is_explained_at_once(deck, monkeypatch, arguments, explanation):
    monkeypatch.chdir(deck.folder)
    original = deck.clip([SCENE]).read_bytes()
    ports = {"free": deck.rig.free_port(), "taken": deck.socket().getsockname()[1], "out": deck.screen()[0]}
    words = arguments.format(**{name: f"udp://{deck.rig.HOST}:{port}" for name, port in ports.items()}).split()
    error = CliRunner().invoke(app, ["relay", *words]).exception
    assert isinstance(error, RestoreError) and explanation in str(error)
    assert Path("dive.mkv").read_bytes() == original


@pytest.mark.parametrize("option", ["--model", "--mask", None])
def test_a_file_that_cannot_be_read_ends_it_with_a_sentence_and_no_recording(deck, option):
    junk, record = deck.folder / "junk.mp4", deck.folder / "copy.mkv"
    junk.write_text("junk")
    source, options = (deck.rig.free_port(), [option, junk]) if option else (junk, [])
    assert deck.relay(source, deck.screen()[0], *options, "--record", record).wait(120) == 1
    assert "junk.mp4" in deck.log.splitlines()[-1] and "Traceback" not in deck.log and not record.exists()
