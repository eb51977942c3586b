"""Both papers' ablations on the Retinex-UNet, at equal steps. It can be stopped and rerun."""

import json
import shutil
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from uw_restore_core import Restorer
from uw_restore_training import loop
from uw_restore_training.data.folders import find_pairs, read_image
from uw_restore_training.evaluation.metrics import psnr
from uw_restore_training.evaluation.reports import save_json
from uw_restore_training.evaluation.robot import RobotTests, Subject
from uw_restore_training.recipe import load_recipe
from uw_restore_training.stages import plan_runs

SEMI = "method=semi_uir"
SMALL_OPEN = [
    *("network.working_size=32", "network.map_size=16", "data.image_size=48"),
    *("optimiser.steps=600", "optimiser.warmup_steps=30", "optimiser.ema=0.98"),
]
ON_SYNTHETIC_PAIRS = ["method=supervised", "supervised.psnr=0.01", "data.batch_size=16"]
NO_PAIRS = ["supervised.weight=0", "augment.synthetic=0", "data.unlabeled_batch_size=16"]
FROM_OPEN = [
    *("open_retidiff", "network.start_from=open", "supervised.psnr=0.01"),
    "augment={min_crop: 0.88, synthetic: 1, air: 0.03, lamps: 0.06, darkness: 0.08, intrusions: 0.3}",
    "optimiser={name: muon, steps: 400, learning_rate: 3.0e-4, warmup_steps: 20, weight_decay: 0.1, ema: 0.99}",
]
# For the prior too, so that it learns what open does.
GRADED = [
    "data={scenes: open, unlabeled: [open/water], air: [open/air], image_size: 128, batch_size: 32}",
    f"grading={load_recipe('open').grading.model_dump() | {'pairs': 6000}}",
]
OPEN_SEMI = "semi_uir={scorer: open-ranker, features: {name: scorer}, view: robot, weight: 0.3, contrastive: 0.03}"
TABLE_3 = {
    "pairs_alone": ["ablation"],
    "mean_teacher": ["ablation", SEMI, "semi_uir.bank=false", "semi_uir.contrastive=0"],
    "teacher_and_bank": ["ablation", SEMI, "semi_uir.contrastive=0"],
    "teacher_and_contrastive": ["ablation", SEMI, "semi_uir.bank=false"],
    "semi_uir": ["ablation", SEMI],
}
STUDIES = {
    "semi_uir": TABLE_3,
    "semi_uir_50_pairs": TABLE_3,
    "semi_uir_synthetic": {arm: [*settings, "augment.synthetic=1"] for arm, settings in TABLE_3.items()},
    "open": {
        "pairs_alone": [*FROM_OPEN, "method=supervised"],
        "with_retidiff": FROM_OPEN,
        "with_semi_uir": [*FROM_OPEN, SEMI, OPEN_SEMI],
    },
    "retidiff": {
        "untrained": ["open_retidiff", *SMALL_OPEN, "optimiser.steps=1", "optimiser.learning_rate=0"],
        "synthetic_pairs": ["open_retidiff", *SMALL_OPEN, *ON_SYNTHETIC_PAIRS],
        "sds": ["open_retidiff", *SMALL_OPEN, *NO_PAIRS, "retidiff.icr=0"],
        "sds_and_icr": ["open_retidiff", *SMALL_OPEN, *NO_PAIRS],
        "sds_icr_and_synthetic_pairs": ["open_retidiff", *SMALL_OPEN],
    },
}


def few_pairs(data: Path, folder: Path) -> str:
    """Copy 25 training pairs of each set, and give the setting that trains on them."""
    for name in ("uieb", "lsui"):
        pairs = find_pairs(data / name / "train")
        for pair in pairs[:: len(pairs) // 25][:25]:
            for part, path in zip(("input", "reference"), pair, strict=True):
                (folder / part).mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, folder / part / f"{name}_{path.name}")
    return f"data.pairs={json.dumps([{'path': str(folder.resolve())}])}"


def main(
    data: Path,
    runs: Path,
    study: Annotated[str, typer.Option(help=" or ".join(STUDIES))],
    seeds: int = 3,
    overrides: Annotated[list[str] | None, typer.Option("--set")] = None,
) -> None:
    if study not in STUDIES:
        raise typer.BadParameter(f"There is no study '{study}'. Use {' or '.join(STUDIES)}.")
    shared = [*(overrides or ()), *([few_pairs(data, runs / "50_pairs")] if study == "semi_uir_50_pairs" else ())]
    sets = {name: [[*map(read_image, pair)] for pair in find_pairs(data / name / "val")] for name in ("uieb", "lsui")}
    robot = RobotTests(data, every=2)
    tests = [] if study == "retidiff" else [robot.intrusions, robot.dim, robot.red_fog, robot.twins, robot.lamps]

    def score(model: Path) -> dict[str, float]:
        restorer = Restorer(model, "onnxruntime")
        scores = {name: np.mean([psnr(restorer(raw), good) for raw, good in pairs]) for name, pairs in sets.items()}
        scores |= {name: value for test in tests for name, value in test(Subject.of_restorer(restorer)).items()}
        return {name: float(value) for name, value in scores.items()}

    rows = {}
    for arm, (name, *settings) in STUDIES[study].items():
        files = [runs / study / f"{arm}_{seed}" / "scores.json" for seed in range(seeds)]
        for seed, file in enumerate(files):
            if not file.exists():
                for_all, for_last = GRADED if study == "open" else [], [*settings, f"seed={seed}", *shared]
                *needs, (_, recipe) = plan_runs(name, runs / study, for_all, for_last).items()
                for folder, needed in needs:  # All arms share the prior.
                    loop.train(needed, data, folder)
                loop.train(recipe, data, file.parent)
                save_json(score(file.with_name("model.onnx")), file)
        rows[arm] = [json.loads(file.read_bytes()) for file in files]
    columns = list(rows[arm][0])
    print(f"| Arm | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for arm, results in rows.items():
        values = np.array([[result[column] for result in results] for column in columns])
        print(f"| {arm} |", *(f"{each.mean():.2f} ± {np.ptp(each) / 2:.2f} |" for each in values))


if __name__ == "__main__":
    typer.run(main)
