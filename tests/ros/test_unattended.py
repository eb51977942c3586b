"""The watchdog, with the part of launch played here: launch itself is not on PyPI. test_launch.py uses the real one."""

import configparser
import contextlib
import fcntl
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

from uw_restore_core import RestoreError
from uw_restore_core.media.pixels import decode_image
from uw_restore_ros.unattended.dead_ports import DeadPorts
from uw_restore_ros.unattended.dead_segments import free_dead_segments
from uw_restore_ros.unattended.heartbeat import FOLDER_VARIABLE, Heartbeat
from uw_restore_ros.unattended.memory import Memory
from uw_restore_ros.unattended.watchdog import CHECK_SECONDS, Watchdog

UNIT = Path(__file__).parents[2] / "config/uw-restore.service"


@pytest.fixture
def watchdog():
    watchdog = Watchdog()
    watchdog.heart = Heartbeat(Path(watchdog.environment[FOLDER_VARIABLE]))
    yield watchdog
    watchdog.close()
    assert not os.path.exists(watchdog.environment[FOLDER_VARIABLE])


@pytest.fixture
def child():
    with subprocess.Popen(["sleep", "600"]) as process:
        yield process
        process.kill()


def seconds_until_killed(watchdog, child, meanwhile=lambda: None):
    """Of the watchdog's own time, up to five minutes."""
    for check in range(1, round(300 / CHECK_SECONDS)):
        meanwhile()
        if watchdog.check(child.pid):
            assert child.wait(60) == -signal.SIGKILL
            return check * CHECK_SECONDS
    return None


def test_an_idle_node_and_a_build_that_holds_pythons_lock_are_left_alone(watchdog, child):
    assert seconds_until_killed(watchdog, child) is None
    assert seconds_until_killed(watchdog, child, lambda: watchdog.heart.beat(False, stuck=False)) is None
    watchdog.heart.beat(True, stuck=False)
    assert seconds_until_killed(watchdog, child) is None


def test_a_loop_stuck_on_a_frame_is_killed_and_given_longer_next_time(watchdog, child):
    for expected in (4, 8):
        watchdog.heart.beat(False, stuck=False)
        assert (
            expected
            <= seconds_until_killed(watchdog, child, lambda: watchdog.heart.beat(False, stuck=True))
            < expected + 1
        )
        assert watchdog.respawn_delay(-signal.SIGKILL) < 1
        child.__init__(child.args)


def test_a_stopped_node_is_killed_even_while_it_loads(watchdog, child):
    child.send_signal(signal.SIGSTOP)
    os.waitpid(child.pid, os.WUNTRACED)
    assert seconds_until_killed(watchdog, child) < 2


@pytest.mark.parametrize(
    ("has_run", "status", "respawns"), [(False, 1, 0), (False, -11, 4), (True, 1, 5), (True, 0, 5)]
)
def test_one_that_cannot_start_is_given_up(watchdog, has_run, status, respawns):
    watchdog.heart.beat(not has_run, stuck=False)
    assert [watchdog.respawn_delay(status) is None for _ in range(respawns + 1)] == [False] * respawns + [True]


def test_only_the_last_try_goes_without_the_settings_that_may_be_stopping_it(watchdog):
    folder, tries = Path(watchdog.environment[FOLDER_VARIABLE]), []
    Memory(folder).keep({"denoise": 1.0}, [None])
    watchdog.heart.beat(False, stuck=False)
    while watchdog.respawn_delay(1):
        tries.append((watchdog.forget_before_last_try(), Memory(folder).values))
    assert tries == [(False, {"denoise": 1.0})] * 4 + [(True, {})]


def test_a_temporary_folder_too_deep_for_a_socket_is_named(tmp_path, monkeypatch):
    (deep := tmp_path / ("d" * 120)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(deep))
    with pytest.raises(RestoreError, match=r"ddd.*too long.*TMPDIR"):
        Watchdog()
    assert not any(deep.iterdir())


def test_one_that_is_killed_as_it_loads_is_never_given_up(watchdog):
    assert all(watchdog.respawn_delay(-signal.SIGKILL) for _ in range(20))


def test_a_killed_nodes_shared_memory_port_is_kept_from_its_next_life(watchdog, child, tmp_path):
    port = tmp_path / "fastrtps_port7413_el"
    (tmp_path / "fastrtps_port7413").touch()
    with port.open("w") as file, subprocess.Popen(child.args, stdout=file) as first:
        watchdog.check(first.pid)
        first.kill()
    for _ in range(2):
        watchdog.respawn_delay(-signal.SIGKILL)
        with port.open() as file:
            with pytest.raises(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            watchdog.heart.beat(True, stuck=False)
            watchdog.check(child.pid)
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_a_new_launch_keeps_the_latest_ports_of_killed_ones_until_each_of_its_nodes_has_its_own(tmp_path):
    def can_be_taken(lock):
        with lock.open() as file, contextlib.suppress(BlockingIOError):
            return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB) is None
        return False

    *dead, alive = locks = [tmp_path / f"fastdds_port{7100 - number}_el" for number in range(61)]
    for made, lock in enumerate(locks):
        lock.with_name(lock.name.removesuffix("_el")).touch()
        lock.touch()
        os.utime(lock, (made, made))
    with alive.open() as owner:
        fcntl.flock(owner, fcntl.LOCK_EX)
        first, second = DeadPorts(tmp_path), DeadPorts(tmp_path)
    first.release()
    assert list(map(can_be_taken, dead)) == [True] * 12 + [False] * 48
    second.release()
    assert all(map(can_be_taken, locks))


def test_only_shared_memory_whose_owner_is_dead_is_freed(tmp_path):
    def leave(*names):
        for name in names:
            (tmp_path / name).touch()
            (tmp_path / f"{name}_el").touch()

    leave("fastrtps_0123456789abcdef", "fastrtps_port7413", "fast_of_another_program")
    (tmp_path / "fastrtps_00000000000000aa").touch()  # Without a lock, nothing says that it is dead.
    (tmp_path / "fastrtps_00000000000000bb_el").touch()  # Its owner is about to lock it.
    kept = set(tmp_path.iterdir())
    leave("fastrtps_fedcba9876543210", "fastdds_fedcba9876543210")
    with (tmp_path / "fastrtps_0123456789abcdef_el").open() as living:
        fcntl.flock(living, fcntl.LOCK_EX)
        free_dead_segments(tmp_path)
    assert set(tmp_path.iterdir()) == kept


def test_a_node_that_is_alone_on_its_machine_frees_the_shared_memory_of_its_last_life(bench):
    def one_life(ending):
        node = bench.start(env=os.environ | {"ROS_DOMAIN_ID": "19"})  # No bench is there to tidy up.
        bench.wait(lambda: "restored/image" in node.log)
        segments = re.findall(r"/dev/shm/fast\w+_[0-9a-f]{16}", Path(f"/proc/{node.process.pid}/maps").read_text())
        node.stop(ending)
        return segments

    segments = one_life(signal.SIGKILL)
    one_life(signal.SIGINT)
    assert segments and not any(map(os.path.exists, segments))


def test_a_hung_node_is_killed_and_its_next_life_has_its_settings_and_lock(bench, watchdog, tmp_path):
    camera, received, other = bench.publisher(), bench.listen(), bench.frame(bench.scene[..., ::-1].copy())
    environment = os.environ | watchdog.environment
    node = bench.start_scripted(tmp_path, {"jpeg_quality": 50}, env=environment)
    bench.restored(camera, received)
    assert all(bench.set(*each).successful for each in [("strength", 0.5), ("jpeg_quality", 70), ("locked", True)])
    bench.restored(camera, received)
    locked = decode_image(bench.restored(camera, received, other))
    bench.wait(bench.status)  # The first comes a second after the start.
    bench.wait(lambda: int(bench.status().figures["frames_restored"]) > 12, lambda: bench.round_trip(camera, received))
    (tmp_path / "hung").touch()
    assert "hung" in bench.film(camera, lambda: watchdog.check(node.process.pid))
    assert watchdog.respawn_delay(node.process.wait(60)) is not None

    node = bench.start({"jpeg_quality": 50}, env=environment)
    np.testing.assert_array_equal(decode_image(bench.restored(camera, received, other)), locked)
    assert bench.get("strength", "jpeg_quality", "locked") == [0.5, 70, True]


def test_the_next_launch_starts_afresh(watchdog):
    Memory(Path(watchdog.environment[FOLDER_VARIABLE])).keep({"bypass": True}, [None])
    later = Watchdog()
    recalled = [Memory(Path(each.environment[FOLDER_VARIABLE])).values for each in (watchdog, later)]
    later.close()
    assert recalled == [{"bypass": True}, {}]


def test_a_node_does_not_outlive_its_launch(bench, watchdog):
    command = f"{sys.executable} -m uw_restore_ros.enhance_node --ros-args -r __ns:={bench.namespace} & wait"
    parent = bench.run(["sh", "-c", command], env=os.environ | watchdog.environment)
    bench.wait(lambda: bench.status())
    parent.stop(signal.SIGKILL)
    bench.wait(lambda: not bench.node.count_publishers(f"{bench.namespace}/restored/image"))


def test_the_unit_retries_calmly_for_ever_and_stops_launch_as_ctrl_c_would():
    unit = configparser.ConfigParser(strict=False, interpolation=None)
    unit.read(UNIT)
    service = unit["Service"]
    assert (service["Restart"], service["KillSignal"], service["KillMode"]) == ("always", "SIGINT", "mixed")
    assert int(service["RestartSec"]) >= 10 and unit["Unit"]["StartLimitIntervalSec"] == "0"


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_unit():
    result = subprocess.run(["systemd-analyze", "verify", UNIT], capture_output=True, text=True)
    assert result.returncode == 0 and UNIT.name not in result.stderr, result.stderr
