"""The whole command in a process of its own: as it is, and without what Windows lacks."""

import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from .make_bags import dive, originals, parsed, write_ros2
from .make_photos import SCENE, load, save
from .make_videos import decode, make_video

COMMAND = "from uw_restore_tools.cli import main; main()"
# The libraries are loaded first, since they have code of their own for Windows.
AS_ON_WINDOWS = """
import concurrent.futures.thread, ctypes, fcntl, importlib.util, multiprocessing.util, os, random, sys, types
import av, cv2, numpy, onnxruntime

def fsync(descriptor, fsync=os.fsync, control=fcntl.fcntl, flags=fcntl.F_GETFL):
    assert control(descriptor, flags) & os.O_ACCMODE, "Windows cannot flush a read-only handle"
    fsync(descriptor)

def memory_status(status):
    assert status[0] == ctypes.sizeof(status), "Windows wants the structure's size in its first word"
    status[2] = 2**33

os.fsync = fsync
ctypes.windll = types.SimpleNamespace(kernel32=types.SimpleNamespace(GlobalMemoryStatusEx=memory_status))
del os.pread, os.pwrite, os.posix_fadvise, os.register_at_fork, os.fork
sys.modules.update(resource=None, fcntl=None)
folder = importlib.util.find_spec("uw_restore_core").submodule_search_locations[0]
system = sys.modules["uw_restore_core.operating_system"] = types.ModuleType("operating_system")
exec(open(f"{folder}/operating_system.py").read(), vars(system))
system.sys = types.SimpleNamespace(platform="win32")
"""


@pytest.fixture(params=["", AS_ON_WINDOWS], ids=["here", "as on Windows"])
def run(request, tmp_path, monkeypatch):
    if request.param and sys.platform == "win32":
        pytest.skip("This is Windows")
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        command = [
            sys.executable,
            "-c",
            request.param + COMMAND,
            *arguments,
            "--model=retinex",
            "--backend=onnxruntime",
        ]
        result = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert result.returncode == 0 and "Warning" not in result.stderr, result.stdout + result.stderr
        return result.stdout + result.stderr

    return run


def is_restored(result, original):
    """The same scene, with its red brought back."""
    likeness = np.corrcoef(result[..., 1].ravel(), original[..., 1].ravel())[0, 1]
    return likeness > 0.8 and result[..., 0].mean() > original[..., 0].mean() + 10


def test_a_photo_and_a_video_with_sound(run):
    save(Path("in/récif.jpg"))
    source = make_video(Path("in/a.mp4"), sound="aac", movflags="frag_keyframe")
    run("enhance", "in", "out")
    assert is_restored(load("out/récif.jpg"), SCENE)
    frames, _ = decode("out/a.mp4")
    assert len(frames) == 12 and is_restored(frames[0], decode(source)[0][0])


def test_bags_of_both_storages(run):
    for storage in ("mcap", "sqlite3"):
        write_ros2(Path(storage), dive(), storage)
    run("bag", "mcap", "sqlite3", "out")
    for result in Path("out").iterdir():
        raw, restored = (parsed(result)[f"/cam/{name}"][0].data for name in ("image_raw", "restored/image"))
        assert originals(result) == dive() and is_restored(restored.reshape(-1, 3), raw.reshape(-1, 3))


def test_the_relay(run):
    make_video(Path("a.mp4"))
    with socket.socket(type=socket.SOCK_DGRAM) as viewer:
        viewer.bind(("127.0.0.1", 0))
        viewer.settimeout(1)
        run("relay", "a.mp4", f"udp://127.0.0.1:{viewer.getsockname()[1]}", "--record", "out.mkv")
        assert viewer.recv(2048)[0] >> 6 == 2, "RTP's version"
    assert decode("out.mkv")[0][-1].shape == decode("a.mp4")[0][-1].shape
