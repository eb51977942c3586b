"""A run that is stopped, killed or out of space leaves nothing that looks complete."""

import errno
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from fractions import Fraction

import cv2
import numpy as np
import pytest
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from uw_restore_tools.batches.overlap import read_ahead, write_behind
from uw_restore_tools.videos.reader import Picture
from uw_restore_tools.videos.writer import create_video

from .tasks import wait_until

NOISE = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
COMMANDS = {"mcap": ("bag", "out"), "sqlite3": ("bag", "out"), "video.mp4": ("enhance", "out.mp4")}


@pytest.fixture(scope="module")
def long_inputs(tmp_path_factory):
    folder, store = tmp_path_factory.mktemp("long"), get_typestore(Stores.ROS2_HUMBLE)
    header = store.types["std_msgs/msg/Header"](store.types["builtin_interfaces/msg/Time"](0, 0), "")
    image = store.types["sensor_msgs/msg/Image"](header, 48, 64, "rgb8", 0, 192, NOISE.ravel())
    for storage in ("mcap", "sqlite3"):
        with Writer(folder / storage, version=8, storage_plugin=StoragePlugin[storage.upper()]) as writer:
            connection = writer.add_connection("/image", image.__msgtype__, typestore=store)
            for index in range(1500):
                writer.write(connection, index, store.serialize_cdr(image, image.__msgtype__))
    with create_video(folder / "video.mp4", Fraction(30), Fraction(1, 30)) as writer:
        for index in range(1500):
            writer.write(Picture(np.roll(NOISE, index, 1), index, 1))
    return folder


def start(long_inputs, name, folder, **options):
    command, output = COMMANDS[name]
    arguments = [command, long_inputs / name, folder / output, "--backend=onnxruntime", "--model=retinex"]
    return subprocess.Popen(
        [sys.executable, "-m", "uw_restore_tools", *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    )


def is_written_to(path):
    with suppress(FileNotFoundError):  # A database's journal comes and goes.
        return not path.name.startswith(".partial-run-") and path.is_file() and path.stat().st_size


def as_at_a_terminal():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # A shell's background jobs inherit it ignored.


@pytest.mark.parametrize(
    ("name", "stop"),
    [
        ("mcap", signal.SIGKILL),
        ("video.mp4", signal.SIGKILL),
        ("sqlite3", signal.SIGTERM),
        ("video.mp4", signal.SIGINT),
    ],
)
def test_a_kill_in_mid_write(long_inputs, tmp_path, name, stop):
    with start(long_inputs, name, tmp_path, preexec_fn=as_at_a_terminal) as process:
        while not any(map(is_written_to, tmp_path.rglob("*"))):
            assert process.poll() is None, process.stdout.read()
            time.sleep(0.01)
        process.send_signal(stop)
        text = process.communicate()[0]
    left = [path.name for path in tmp_path.iterdir()]
    if stop == signal.SIGKILL:
        assert left and all(name.startswith(".partial-") for name in left)
    else:
        assert (process.returncode, left) == (130, [])
        assert "Stopped early" in text and "Traceback" not in text


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_its_run(long_inputs, tmp_path, stop):
    (tmp_path / "in").mkdir()
    for name in ("a.mp4", "b.mp4"):
        (tmp_path / "in" / name).symlink_to(long_inputs / "video.mp4")
    arguments = ["enhance", "in", "out", "--jobs=2", "--report=run.html", "--backend=onnxruntime", "--model=retinex"]
    with subprocess.Popen(
        [sys.executable, "-m", "uw_restore_tools", *arguments],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=as_at_a_terminal,
        start_new_session=True,
    ) as process:
        wait_until(lambda: len(list(tmp_path.glob("out/.partial-*.mp4"))) == 2)
        (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)  # A terminal signals the whole group.
        text = process.communicate()[0]  # It ends once the workers have closed their share of the pipe.
    assert os.listdir(tmp_path / "out") == [] and "Traceback" not in text and text.count("non-commercial") == 1
    if stop == signal.SIGINT:
        assert process.returncode == 130 and "Not finished (2)" in (tmp_path / "run.html").read_text()


@pytest.mark.parametrize("name", COMMANDS)
def test_a_write_that_the_system_refuses(long_inputs, tmp_path, name):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000) if name == "video.mp4" else (100_000, 100_000))

    with start(long_inputs, name, tmp_path, preexec_fn=limit_file_size) as process:
        text = process.communicate()[0]
    assert (process.returncode, list(tmp_path.iterdir())) == (1, [])
    assert "Cannot produce" in text and "Traceback" not in text


def test_a_full_disk_stops_the_whole_run_and_keeps_the_earlier_output(cli, tmp_path, monkeypatch):
    for folder in ("in", "out"):
        (tmp_path / folder).mkdir()
    for index in range(5):
        cv2.imwrite(str(tmp_path / "in" / f"{index}.png"), NOISE)
    (tmp_path / "out" / "0.png").write_text("earlier")

    def fill_up(path):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("uw_restore_core.atomic.sync", fill_up)
    assert cli("enhance", tmp_path / "in", tmp_path / "out", "--overwrite", status=1).count("disk filled up") == 1
    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["earlier"]


def test_reading_restoring_and_writing_overlap_in_order():
    """Each stage waits for the other two, which only ends if all three run at once."""
    all_three, written = threading.Barrier(3, timeout=60), []

    def read():
        yield from (0, 1)
        all_three.wait()
        yield from range(2, 50)

    def write(item):
        if item == 0:
            all_three.wait()
        written.append(item)

    with read_ahead(read()) as items, write_behind(write) as save:
        for item in items:
            if item == 1:
                all_three.wait()
            save(item)
    assert written == list(range(50))


@pytest.mark.parametrize("stage", ["read", "write"])
def test_an_interrupt_as_a_thread_starts_leaves_it_no_work_on_files_that_are_then_closed(monkeypatch, stage):
    start_thread, started, closed, late = threading.Thread.start, [], threading.Event(), []
    has_begun = threading.Event()

    def start_and_interrupt(thread):
        start_thread(thread)
        started.append(thread)
        has_begun.wait(0.2)
        raise KeyboardInterrupt

    def use_file(_=None):
        has_begun.set()
        late.append(closed.wait(1))

    monkeypatch.setattr(threading.Thread, "start", start_and_interrupt)
    opened = read_ahead(map(use_file, [0])) if stage == "read" else write_behind(use_file)
    with pytest.raises(KeyboardInterrupt), opened as use:
        next(use) if stage == "read" else use(0)
    closed.set()
    started[0].join(60)
    assert not any(late)
