"""A real Dask scheduler and its workers, each a process of its own on loopback."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pytest

import uw_restore_core
from uw_restore_tools.batches.attempt import Work
from uw_restore_tools.batches.job import Status
from uw_restore_tools.batches.workers import cluster
from uw_restore_tools.batches.workers.briefing import Briefing

from .make_photos import SCENE, save
from .tasks import attempts, by_name, run_by_name, wait_until

distributed = pytest.importorskip("distributed", reason="Dask is the extra [cluster]")

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def dask(*arguments):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    command = [sys.executable, "-m", "dask", *map(str, arguments), *LOOPBACK]
    with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def worker(client, name):
    """The scheduler knows of it from the start, and has forgotten it at the end."""

    def is_known():
        return any(info["name"] == name for info in client.scheduler_info()["workers"].values())

    with dask("worker", client.scheduler.address, "--name", name, "--nthreads", 1, "--no-nanny") as process:
        wait_until(is_known)
        yield process
    wait_until(lambda: not is_known())


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    file = tmp_path_factory.mktemp("dask") / "scheduler.json"
    with ExitStack() as stack:
        stack.enter_context(dask("scheduler", "--port", 0, "--scheduler-file", file))
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        client = stack.enter_context(distributed.Client(json.loads(file.read_text())["address"], timeout=120))
        stack.enter_context(worker(client, "steady"))
        yield client


def test_results_equal_a_local_runs(client, cli, fingerprint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for index in range(3):
        save(Path(f"in/{index}.png"), np.roll(SCENE, 9 * index, 1))
    Path("in/bad.png").write_text("no picture")
    text = cli("enhance", "in", "far", "--cluster", client.scheduler.address, "--lock", "lock.json", status=1)
    assert "3 restored, 1 failed" in text and "in/bad.png: This is not a picture" in text
    cli("enhance", "in", "near", "--lock", "lock.json", status=1)
    assert fingerprint(Path("far")) == fingerprint(Path("near"))


@pytest.fixture
def outdated(client):
    """The steady worker has another version meanwhile."""

    def become(version):
        __import__("uw_restore_core").__version__ = version

    steady = [place for place, info in client.scheduler_info()["workers"].items() if info["name"] == "steady"]
    client.run(become, "0.0.1", workers=steady)
    yield
    client.run(become, uw_restore_core.__version__, workers=steady)


def test_a_worker_of_another_version_is_refused_by_name(client, outdated, restorer, tmp_path, capsys):
    with worker(client, "good"):
        assert run_by_name(tmp_path, "abcd", restorer, cluster=client.scheduler.address) == 0
    refusals = [line for line in capsys.readouterr().err.splitlines() if "refused" in line]
    assert len(refusals) == 1 and "worker steady at" in refusals[0] and "uw_restore 0.0.1" in refusals[0]


def test_a_killed_worker_costs_a_retry_and_is_waited_for_though_the_rest_are_refused(
    client, outdated, restorer, tmp_path, monkeypatch
):
    said = []
    monkeypatch.setattr(cluster, "say", lambda text, stderr: said.append(text))
    with ExitStack() as workers, ThreadPoolExecutor(1) as accidents:
        killed = workers.enter_context(worker(client, "killed"))

        def kill_in_mid_file_and_replace():
            try:
                wait_until(lambda: list(tmp_path.glob("out/.partial-*.png")) and attempts(tmp_path, "slow_once"))
                killed.kill()
                wait_until(lambda: any("Waiting for a worker" in text for text in said))
            finally:
                workers.enter_context(worker(client, "replacement"))

        accident = accidents.submit(kill_in_mid_file_and_replace)
        status = run_by_name(tmp_path, ["slow_once"], restorer, cluster=client.scheduler.address)
        accident.result()
    parents = [parent for _, parent, _ in attempts(tmp_path, "slow_once")]
    assert (status, parents[0], len(parents)) == (0, killed.pid, 2)
    assert os.listdir(tmp_path / "out") == ["slow_once.png"]
    assert (tmp_path / "out/slow_once.png").read_bytes().startswith(b"\x89PNG")


def test_a_worker_that_sees_another_file_at_the_same_path_is_refused(client, cli, tmp_path, monkeypatch):
    source = save(tmp_path / "a.png")
    monkeypatch.setattr(cluster, "view_of", lambda _: ("what only this machine sees",))
    text = cli("enhance", source, tmp_path / "b.png", "--cluster", client.scheduler.address, status=1)
    assert "worker steady at" in text and f"does not see this run's {source}" in text and "Every worker" in text
    assert os.listdir(tmp_path) == ["a.png"]


@pytest.mark.parametrize("fault", ["model file", "does not see"])
def test_a_worker_with_another_model_or_output_folder_is_unfit(restorer, tmp_path, fault):
    from uw_restore_tools.batches.workers.process import WorkerProcess

    briefing = Briefing.of(Work(by_name), restorer, None, tmp_path / "absent" if fault == "does not see" else None)
    briefing.settings["model"] = "another"
    outcome = WorkerProcess(briefing).attempt(None, 1, print)
    assert outcome.status is Status.REFUSED and fault in outcome.problem


def test_an_empty_address_starts_no_cluster(cli, tmp_path):
    assert "--cluster is empty" in cli("enhance", save(tmp_path / "a.png"), tmp_path / "b.png", "--cluster=", status=1)
