"""Several workers give the results of one, and an accident costs only its own file."""

import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from uw_restore_core.atomic import unfinished_name
from uw_restore_core.operating_system import core_share
from uw_restore_tools.batches.claims import claim
from uw_restore_tools.batches.job import Job, Outcome, Status
from uw_restore_tools.batches.workers import local

from .make_photos import SCENE, save
from .make_videos import decode, make_video
from .tasks import attempts, run_by_name

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="The accidents are POSIX signals")


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_results_are_the_same_however_many_workers_made_them(cli, fingerprint):
    for index in range(3):
        save(Path(f"in/{index}.png"), np.roll(SCENE, 9 * index, 1))
    for name, top in (("dark", 900), ("bright", 4000)):  # They share a depth, whichever worker takes each.
        cv2.imwrite(f"in/{name}.tif", (SCENE / SCENE.max() * top).astype(np.uint16))
    make_video(Path("in/a.mp4"), [cv2.resize(SCENE, (160, 96))] * 12)
    options = ["--lock", "survey.json", "--denoise", 0.5, "--warmth", 0.3]
    assert cli("enhance", "in", "shared", "--jobs", 2, *options).count("Fitting one correction") == 1
    cli("enhance", "in", "alone", *options)
    shared, alone = fingerprint(Path("shared")), fingerprint(Path("alone"))
    assert len(shared) == 6 and shared | {"a.mp4": ""} == alone | {"a.mp4": ""}
    assert cv2.PSNR(*(np.vstack(decode(f"{folder}/a.mp4")[0]) for folder in ("shared", "alone"))) > 40


def test_a_worker_that_dies_costs_a_retry_and_then_only_its_own_file(restorer, tmp_path, capsys):
    names = ["fatal", "killed_once", "killed_after", "a", "signalled_twice"]
    assert run_by_name(tmp_path, names, restorer, jobs=2) == 1
    printed = capsys.readouterr()
    assert "4 restored, 1 failed" in printed.out and "fatal.png: Its worker was killed by signal 9" in printed.err
    assert [len(attempts(tmp_path, name)) for name in names] == [2, 2, 1, 1, 2]
    assert Path("in/signalled_twice.tidied").exists()
    assert sorted(os.listdir("out")) == sorted(f"{name}.png" for name in names[1:])
    ((process, _, cores),) = attempts(tmp_path, "a")
    assert process != os.getpid() and cores <= max(round(core_share() / 2), 1)


def test_a_lack_of_memory_or_a_bug_costs_only_its_own_file(restorer, tmp_path, capsys):
    assert run_by_name(tmp_path, ["hungry", "hungry_once", "gpu_full_once", "bug", "a"], restorer) == 1
    said = capsys.readouterr().err
    assert "hungry.png: Memory ran out" in said and "bug.png: uw_restore failed on it (ZeroDivisionError" in said
    assert sorted(os.listdir("out")) == ["a.png", "gpu_full_once.png", "hungry_once.png"]


@pytest.mark.parametrize(("memory", "workers"), [(64e9, 8), (0.7e9, 3), (0, 1)])
def test_the_usual_count_suits_the_cores_and_the_memory(restorer, tmp_path, monkeypatch, memory, workers):
    started = []
    monkeypatch.setattr(local, "core_share", lambda: 8)
    monkeypatch.setattr(local, "available_memory", lambda: int(memory))
    monkeypatch.setattr(local.WorkerProcess, "stop", lambda process: started.append(process))
    run_by_name(tmp_path, "abcdefghij", restorer)
    assert max(len(set(started)), 1) == workers


@pytest.mark.parametrize(("size", "workers"), [((640, 360), 5), ((3840, 2160), 3)])
def test_larger_videos_get_fewer_workers(restorer, monkeypatch, size, workers):
    monkeypatch.setattr(local, "core_share", lambda: 8)
    monkeypatch.setattr(local, "available_memory", lambda: 4 * 10**9)
    video = make_video(Path("a.mov"), [np.zeros((*size[::-1], 3), np.uint8)], [0], "mjpeg", "yuvj420p")
    assert local.LocalWorkers([Job(video, Path("b.mp4"), 10**9)] * 8, None, restorer, 0).count == workers


@pytest.mark.parametrize("room", [0, 1])
def test_workers_that_cannot_start_leave_their_files_to_one_that_can(cli, monkeypatch, room):
    started, done = [], []

    def attempt(process, job, *_):
        started.append(process)
        if process not in started[:room]:
            return Outcome(Status.REFUSED, "The GPU is full.")
        done.append(job.source.stem)
        return Outcome(Status.RESTORED)

    monkeypatch.setattr(local.WorkerProcess, "attempt", attempt)
    for name in "abcdef":
        save(Path(f"in/{name}.png"))
    text = cli("enhance", "in", "out", "--jobs", 3, status=1 - room)
    assert sorted(done) == list("abcdef" * room) and text.count("The GPU is full") == 2 - room


def test_a_second_run_on_the_same_outputs_says_so_once(cli, tmp_path):
    for name in ("day1/a.png", "day1/deep/b.png", "day2/c.png"):
        save(Path(name))
    with claim([Path("out/deep/b.png")]):
        text = cli("enhance", "day1", "out", status=1)
        assert text.count("Another run") == 1 and not Path("out").exists()
        assert "1 restored" in cli("enhance", "day2", "out")
    assert "2 restored" in cli("enhance", "day1", "out")
    assert not list(tmp_path.rglob(".partial-*"))


def test_what_a_killed_run_left_is_removed_and_blocks_nothing(cli, tmp_path):
    save(Path("in/a.png")), Path("out").mkdir()
    ours, anothers = (Path("out", unfinished_name(Path("out", name)) + ".png") for name in ("a.png", "b.png"))
    code = "import os, pathlib; from uw_restore_tools.batches.claims import claim\n"
    subprocess.run([sys.executable, "-c", f"{code}with claim([pathlib.Path('out/a.png')]): os._exit(0)"], check=True)
    ours.touch(), anothers.touch()
    assert len(os.listdir("out")) == 3 and "1 restored" in cli("enhance", "in", "out")
    assert sorted(os.listdir("out")) == [anothers.name, "a.png"]


def test_ctrl_c_just_as_the_claim_is_made_leaves_nothing(monkeypatch):
    def made_then_interrupted(path, *_, **__):
        path.touch()
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "open", made_then_interrupted)
    with pytest.raises(KeyboardInterrupt), claim([Path("a.png")]):
        pass
    assert os.listdir() == []
