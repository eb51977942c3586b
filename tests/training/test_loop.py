import json
import os
import shutil
import socket
import subprocess
import sys
import time

import pytest
import torch
from safetensors.torch import load_file, save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from uw_restore_core import RestoreError
from uw_restore_training import loop
from uw_restore_training.export import load_network
from uw_restore_training.muon import orthogonalised
from uw_restore_training.stepper import Stepper
from uw_restore_training.tensor_file import load_tensors, save_tensors

ONE_CPU_THREAD = {**os.environ, "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}

EACH_RANK_SAVES_ITS_STATE = """
import sys, pathlib, safetensors.torch
from uw_restore_training import loop, recipe, stepper
data, folder = map(pathlib.Path, sys.argv[1:])
settings = recipe.load_recipe(str(data / "recipe.yaml"), ["method=semi_uir"])
class Watched(stepper.Stepper):
    def __call__(self, step):
        terms = super().__call__(step)
        state = {name: tensor.clone() for name, tensor in self.state().items()} | {"loss": terms["supervised/l1"]}
        safetensors.torch.save_file(state, folder / f"rank{self._accelerator.process_index}")
        return terms
loop.Stepper = Watched
loop.train(settings, data, folder)
"""


def test_training_learns_and_leaves_curves_pictures_and_a_model(recipe, data, tmp_path, command):
    model = loop.train(
        recipe("optimiser.steps=60", "optimiser.learning_rate=2e-3", "augment.water=0.1"), data, tmp_path
    )
    log = EventAccumulator(str(tmp_path / "logs")).Reload()
    scores = [event.value for event in log.Scalars("psnr/pairs")]
    assert scores[-1] > scores[0] + 2
    assert log.Tags()["images"] == ["samples"] and len(log.Scalars("supervised/l1")) == 60

    command("export", tmp_path, tmp_path / "again.onnx")
    torch.testing.assert_close(load_network(tmp_path / "again.onnx").state_dict(), load_network(model).state_dict())
    with pytest.raises(RestoreError, match="--overwrite"):
        command("export", tmp_path, tmp_path / "again.onnx")


def test_a_killed_run_ends_exactly_as_an_unbroken_one(data, tmp_path):
    def start(name):
        arguments = ["train", data / "recipe.yaml", "--data", data, "--output", tmp_path / name]
        settings = ["--set", "method=semi_uir", "--set", "optimiser.steps=40", "--checkpoint-seconds", "0"]
        return subprocess.Popen(
            [sys.executable, "-m", "uw_restore_training", *arguments, *settings], env=ONE_CPU_THREAD
        )

    unbroken, killed, checkpoint = start("unbroken"), start("killed"), tmp_path / "killed" / loop.CHECKPOINT
    while killed.poll() is None and not checkpoint.exists():
        time.sleep(0.01)
    killed.kill()
    killed.wait()
    assert 0 < int(load_tensors(checkpoint, "checkpoint")[1]["step"]) < 40
    assert (start("killed").wait(300), unbroken.wait(300)) == (0, 0)

    resumed, expected = (
        load_tensors(tmp_path / run / loop.CHECKPOINT, "checkpoint")[0] for run in ("killed", "unbroken")
    )
    assert {name.split(".")[0] for name in resumed} == {"student", "teacher", "adamp_mean", "adamp_square", "bank"}
    torch.testing.assert_close(resumed, expected, atol=0, rtol=0)


def test_two_processes_draw_different_batches_and_keep_one_bank_and_one_model(data, tmp_path):
    (tmp_path / "script.py").write_text(EACH_RANK_SAVES_ITS_STATE)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    arguments = [f"--master-port={port}", tmp_path / "script.py", data, tmp_path]
    subprocess.run([*torchrun, *arguments], env=ONE_CPU_THREAD | {"GLOO_SOCKET_IFNAME": "lo"}, check=True, timeout=300)
    first, second = load_file(tmp_path / "rank0"), load_file(tmp_path / "rank1")
    assert first.pop("loss") != second.pop("loss")
    assert first["bank.scores"].isfinite().any()
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    assert (tmp_path / "model.onnx").is_file()


def test_another_recipe_or_other_images_cannot_resume_a_run(recipe, data, tmp_path):
    root = shutil.copytree(data, tmp_path / "data")
    loop.train(recipe("method=semi_uir"), root, tmp_path / "run")
    with pytest.raises(RestoreError, match="differs in seed"):
        loop.train(recipe("method=semi_uir", "seed=1"), root, tmp_path / "run")
    (root / "unlabeled/0.png").unlink()
    with pytest.raises(RestoreError, match="unlabelled images"):
        loop.train(recipe("method=semi_uir"), root, tmp_path / "run")


def test_a_diverged_run_writes_no_model(recipe, data, tmp_path):
    with pytest.raises(RestoreError, match="diverged"):
        loop.train(recipe("optimiser.learning_rate=1e30"), data, tmp_path)
    assert not list(tmp_path.glob("*.*"))


def test_mixed_precision_follows_full_precision(recipe, data):
    results = []
    for precision in ("fp32", "bf16"):
        stepper = Stepper(loop.build_method(recipe(f"optimiser.precision={precision}"), data))
        results.append([float(stepper(step)["supervised/l1"]) for step in range(3)])
    assert results[0] != results[1]
    assert results[0] == pytest.approx(results[1], rel=0.05)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="CUDA graphs need a GPU")
def test_a_cuda_graph_follows_plain_steps(recipe, data):
    results = []
    for graph in (False, True):
        stepper = Stepper(loop.build_method(recipe("method=semi_uir", f"optimiser.cuda_graph={graph}"), data))
        results.append([float(stepper(step)["supervised/l1"]) for step in range(6)])
    assert results[0] == pytest.approx(results[1], rel=0.02)


@pytest.mark.parametrize(
    ("metadata", "complaint"),
    [
        ({"kind": "checkpoint", "format_version": "2"}, "Upgrade"),
        ({"kind": "prior"}, "not a checkpoint"),
        (None, "cannot be read"),
    ],
)
def test_a_foreign_checkpoint_is_explained(tmp_path, metadata, complaint):
    if metadata:
        save_file({"weight": torch.ones(1)}, tmp_path / "file", metadata)
    else:
        torch.save({}, tmp_path / "file")
    with pytest.raises(RestoreError, match=complaint):
        load_tensors(tmp_path / "file", "checkpoint")


def test_the_ranker_trains_and_loads_as_a_scorer(recipe, data, tmp_path, command):
    ranker = loop.train(recipe("method=ranker", "optimiser.steps=50"), data, tmp_path)
    command("rank-metrics", data / "pairs", "--metric", ranker, "--metric", "uciqe", "--output", tmp_path)
    scorers = json.loads((tmp_path / "monotonicity.json").read_text())["scorers"]
    assert scorers[str(ranker)]["falling_steps_percent"] > 80
    assert (tmp_path / "monotonicity.png").is_file()


def test_a_checkpoint_is_as_readable_as_any_other_new_file(tmp_path):
    save_tensors(tmp_path / "saved.safetensors", "checkpoint", {"weight": torch.ones(2)})
    (tmp_path / "ordinary").touch()
    assert (tmp_path / "saved.safetensors").stat().st_mode == (tmp_path / "ordinary").stat().st_mode


def test_the_robots_recipe_learns_with_every_term_in_miniature(recipe, data, tmp_path):
    settings = [
        *(
            "network.revision=2",
            "data.air=[scenes/rgb]",
            "data.batch_size=8",
            "consistency={weight: 0.03, lamps: 0.01}",
        ),
        "augment={air: 0.1, lamps: 0.1, tints: 0.1, darkness: 0.1, grey: 0.1, intrusions: 0.3}",
        "distillation={teacher: retinex, images: [unlabeled], lamp_lit: [unlabeled], weight: 0.05}",
        "optimiser={name: muon, steps: 50, learning_rate: 2e-3, ema: 0.5}",
    ]
    loop.train(recipe(*settings), data, tmp_path)
    log = EventAccumulator(str(tmp_path / "logs")).Reload()
    assert {"supervised/trust", "consistency/lamps", "distillation/l1"} <= set(log.Tags()["scalars"])
    scores, air = ([event.value for event in log.Scalars(name)] for name in ("psnr/pairs", "supervised/air"))
    assert scores[-1] > scores[0] + 2 and sum(air[-5:]) < sum(air[:5]) / 2


@pytest.mark.parametrize("shape", [(16, 40), (64, 24)])
def test_muon_keeps_a_layers_directions_and_evens_their_sizes(shape):
    torch.manual_seed(0)
    matrix = torch.randn(shape) * torch.linspace(0.3, 1, shape[1])
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    core = left.T @ orthogonalised(matrix) @ right.T
    torch.testing.assert_close(core, core.diag().diag(), atol=1e-3, rtol=0)
    assert core.diag().min() > 0.6 and core.diag().max() < 1.25
