"""Commands that measure models, scorers and synthetic data."""

import re
import shutil
from pathlib import Path
from typing import Annotated

import typer

from uw_restore_core.atomic import NOTHING, atomic_folder
from uw_restore_core.errors import RestoreError
from uw_restore_tools.cli.command import BackendOption

Report = Annotated[Path | None, typer.Option(help="A folder for JSON and pictures.")]


def evaluate(
    folders: Annotated[list[Path] | None, typer.Argument(help="Folders of pairs, or of images alone.")] = None,
    model: Annotated[str, typer.Option(help="A shipped model's name, or a model's path.")] = "retinex",
    backend: BackendOption = "onnxruntime",
    outputs: Annotated[Path | None, typer.Option(help="Score another method's results instead of a model.")] = None,
    metric: Annotated[list[str] | None, typer.Option(help="A pyiqa metric to add.")] = None,
    analyses: Annotated[
        bool, typer.Option("--analyses", help="Add SIFT, CIELAB, edges and the Retinex factors.")
    ] = False,
    scenes: Annotated[Path | None, typer.Option(help="Scenes in air: add synthetic pairs, and land colours.")] = None,
    prior: Annotated[Path | None, typer.Option(help="Score this diffusion prior's samples too.")] = None,
    output: Report = None,
    robot: Annotated[
        Path | None, typer.Option(metavar="DATA", help="Run the robot tests on this data folder, beside raw and CLAHE.")
    ] = None,
    clarity: Annotated[
        list[float] | None, typer.Option(min=0, max=1, help="A clarity for --robot to try. Default: 0, 0.5 and 1.")
    ] = None,
    close_up: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Test a cleaner on this footage, beside ffmpeg's filters.")
    ] = None,
    cleaner: Annotated[
        list[str] | None, typer.Option(help="A cleaner for --close-up: cpu (the default), gpu or a path. Repeatable.")
    ] = None,
) -> None:
    """PSNR, SSIM, UIQM and UCIQE of a model, the robot tests or the close-up tests, through the deployed Restorer."""
    folders = folders or []
    if (clarity and not robot) or (robot and outputs):
        raise RestoreError("--clarity needs --robot, and --robot needs a model, not --outputs. Drop one of them.")
    if cleaner and not close_up:
        raise RestoreError("--cleaner needs footage to be tested on. Add --close-up FOLDER.")
    if robot:
        _robot_tests(robot, model, backend, clarity or [0, 0.5, 1], output)
    if close_up:
        _close_up_tests(close_up, cleaner or ["cpu"], backend, output)
    if (robot or close_up) and not (folders or scenes or prior or outputs):
        return
    if outputs and (len(folders) != 1 or scenes):
        raise RestoreError("--outputs holds the results for one folder. Give exactly one, and no --scenes.")
    if not (scenes or folders):
        raise RestoreError("There is nothing to score. Give a folder of images, --scenes, --robot or --close-up.")

    from uw_restore_core import Restorer
    from uw_restore_training.data.folders import holds_pairs
    from uw_restore_training.evaluation import evaluate as scoring
    from uw_restore_training.evaluation.reports import print_table, save_json
    from uw_restore_training.export import load_network
    from uw_restore_training.networks.retinex import RetinexUNet

    source = outputs or Restorer(model, backend)
    sets = {str(folder): scoring.folder_examples(folder, source) for folder in folders}
    if scenes and not isinstance(source, Path):
        sets["synthetic"] = scoring.synthetic_examples(scenes, source)
    if scenes and prior:
        sets["prior samples"] = scoring.prior_examples(prior, scoring.held_out(scenes))
    if prior:
        sets |= {
            f"prior on {each}": scoring.prior_examples(prior, scoring.real(each))
            for each in folders
            if holds_pairs(each)
        }
    results = {name: scoring.Evaluation(examples, metric or (), analyses) for name, examples in sets.items()}
    print_table(str(outputs or model), {name: result.means() for name, result in results.items()})
    if output is None:
        return

    scores = {name: {"mean": result.means(), "images": result.per_image} for name, result in results.items()}
    save_json({"format_version": 1, "method": str(outputs or model), "sets": scores}, output / "scores.json")
    network = load_network(model) if analyses and not outputs else None
    for index, (name, result) in enumerate(results.items(), 1):
        folder = output / re.sub(r"\W+", "_", "_".join([str(index), *Path(name).parts[-2:]]))
        result.save_sheet(folder / "sheet.jpg")
        if analyses:
            result.save_analyses(folder, scenes, network if isinstance(network, RetinexUNet) else None)
    typer.echo(f"Wrote {output}")


def _robot_tests(root: Path, model: str, backend: str, clarities: list[float], output: Path | None) -> None:
    from uw_restore_training.evaluation.reports import print_table, save_json
    from uw_restore_training.evaluation.robot import RobotTests, subjects

    tests, shown = RobotTests(root), subjects(model, backend, clarities)
    if tests.absent:
        typer.echo(f"{root} has no {', '.join(tests.absent)}, so the tests that need them are left out.", err=True)
    scores = {name: tests.run(subject) for name, subject in shown.items()}
    print_table(model, {test: {name: column[test] for name, column in scores.items()} for test in scores["raw"]})
    if output:
        save_json({"format_version": 1, "method": model, "subjects": scores}, output / "robot.json")
        tests.save_sheets(shown, output / "robot")
        typer.echo(f"Wrote {output}")


def _close_up_tests(folder: Path, cleaners: list[str], backend: str, output: Path | None) -> None:
    from uw_restore_tools.bench.denoisers import FILTERS
    from uw_restore_training.evaluation import close_up
    from uw_restore_training.evaluation.reports import print_table, save_json

    if not shutil.which("ffmpeg"):
        raise RestoreError("--close-up compares with ffmpeg's filters, and ffmpeg is not on the PATH. Install it.")
    tests = close_up.CloseUpTests(folder)
    subjects = {"raw": close_up.not_cleaned} | {name: close_up.by_cleaner(name, backend) for name in cleaners}
    filters = {name: tests.best_filter(name) for name in FILTERS}
    subjects |= {name: close_up.by_filter(setting) for name, setting in filters.items()}
    outcomes = {name: tests.run(clean) for name, clean in subjects.items()}
    scores = {name: outcome.scores for name, outcome in outcomes.items()}
    print_table(str(folder), {test: {name: column[test] for name, column in scores.items()} for test in scores["raw"]})
    if output:
        save_json({"format_version": 1, "filters": filters, "subjects": scores}, output / "close_up.json")
        close_up.save_crops(outcomes, output / "close_up")
        typer.echo(f"Wrote {output}")


def rank_metrics(
    folders: Annotated[list[Path], typer.Argument(help="Folders of pairs.")],
    metric: Annotated[list[str] | None, typer.Option(help="A scorer to test. Default: ranker, uiqm and uciqe.")] = None,
    output: Report = None,
) -> None:
    """Rank scorers for the reliable bank: a good one falls as each reference fades into its raw image."""
    import torch

    from uw_restore_training.data.folders import find_pairs, load_groups
    from uw_restore_training.evaluation import monotonicity
    from uw_restore_training.evaluation.reports import print_table, save_json
    from uw_restore_training.scorers import load_scorer

    scorers = {name: load_scorer(name, torch.device("cpu")) for name in metric or ("ranker", "uiqm", "uciqe")}
    pairs = list(load_groups([pair for folder in folders for pair in find_pairs(folder)], 256))
    scores = {name: monotonicity.score_mixtures(scorer, pairs) for name, scorer in scorers.items()}
    rows = {name: monotonicity.reliability(values) for name, values in scores.items()}
    rows = dict(sorted(rows.items(), key=lambda row: -row[1]["monotonic_pairs_percent"]))
    print_table(f"Monotonicity on {len(pairs)} pairs", rows)
    faults = {name: monotonicity.faults_marked_down(scorers[name], pairs) for name in rows}
    print_table("Faults marked down", faults)
    if output:
        save_json(
            {"format_version": 1, "pairs": len(pairs), "scorers": rows, "faults": faults}, output / "monotonicity.json"
        )
        monotonicity.save_plot({name: scores[name] for name in rows}, output / "monotonicity.png")
        typer.echo(f"Wrote {output}")


def synthesize(
    scenes: Annotated[Path, typer.Argument(help="Photos taken in air, or rgb/ and depth/ with far as bright.")],
    output: Annotated[Path, typer.Argument(help="A new folder for input/ and reference/.")],
    variants: Annotated[int, typer.Option(min=1, max=100, help="Waters for each scene.")] = 1,
    real: Annotated[list[Path] | None, typer.Option(help="Real underwater images to compare colours with.")] = None,
    seed: int = 0,
) -> None:
    """Put scenes under water, and print their colour and contrast."""
    from uw_restore_tools.preview.sheet import save_picture
    from uw_restore_training.data.folders import (
        find_images,
        find_pairs,
        find_unlabeled,
        holds_pairs,
        load_groups,
        read_image,
    )
    from uw_restore_training.data.synthesis import find_scenes, synthesise
    from uw_restore_training.evaluation.analyses import ab_statistics, needed_gains
    from uw_restore_training.evaluation.reports import print_table

    if output.exists():
        raise RestoreError(f"{output} exists. Name a new folder.")
    found = find_scenes(scenes)
    load_groups(found, 8)  # Report every faulty file before writing anything.
    groups = {"real": [path for folder in real for path in find_unlabeled(folder)]} if real else {}
    with atomic_folder(output, only_over=NOTHING) as pairs:
        for index, (underwater, clean) in enumerate(synthesise(found, variants, seed)):
            save_picture(underwater, pairs / "input" / f"{index:06}.png")
            save_picture(clean, pairs / "reference" / f"{index:06}.png")
    groups |= {"land": [colour for colour, *_ in found], "synthetic": find_images(output / "input")}
    rows = {name: ab_statistics(map(read_image, paths)) for name, paths in groups.items()}
    print_table("CIELAB colour and contrast of images", rows)
    pairs_of = {"synthetic": output} | {str(folder): folder for folder in real or () if holds_pairs(folder)}
    gains = {name: needed_gains(load_groups(find_pairs(folder), 64)) for name, folder in pairs_of.items()}
    print_table("Contrast gain from input to reference", gains)
