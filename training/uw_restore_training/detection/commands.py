"""`uw-restore-train restore-dataset` and `compare-detector`."""

import json
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from uw_restore_core import Look, RestoreError, Restorer
from uw_restore_core.look import SETTINGS
from uw_restore_tools.cli.command import BackendOption, MaskOption, ModelOption

DataArgument = Annotated[Path, typer.Argument(metavar="DATA_YAML", help="A YOLO data set's data.yaml.")]

_REPORT_VERSION = 1
_RESAMPLES = 2000
_STRENGTHS = (0.25, 0.5, 0.75, 1.0)
_CLARITIES = (0.5, 1.0)
_REPORT, _PICTURE = "comparison.json", "boxes.png"


def restore_dataset(
    data: DataArgument,
    output: Annotated[Path, typer.Argument(metavar="OUT", help="A new folder for the copy.")],
    with_raw: Annotated[
        bool, typer.Option("--with-raw", help="Keep the raw images in the training split too, to train on both.")
    ] = False,
    model: ModelOption = "auto",
    backend: BackendOption = "auto",
    strength: Annotated[float, typer.Option(help=SETTINGS["strength"].help)] = Look.strength,
    clarity: Annotated[float, typer.Option(help=SETTINGS["clarity"].help)] = Look.clarity,
    mask: MaskOption = None,
) -> None:
    """Copy a YOLO data set with its images restored, and write the parameters that have the node do the same."""
    from uw_restore_tools.console import say
    from uw_restore_training.detection.dataset import read_dataset
    from uw_restore_training.detection.restored_copy import write_restored_copy
    from uw_restore_training.detection.setting import PARAMETERS, Setting, launch_command

    dataset = read_dataset(data)
    with closing(Restorer(model, backend, strength, clarity, mask)) as restorer:
        # "auto" would mean another model on a robot with a GPU than on a laptop without.
        setting = Setting(restorer.model_name if model == "auto" else model, restorer.look)
        write_restored_copy(dataset, output, restorer, mask, with_raw, lambda path: setting.write(path, mask))
    say(f"Train with data={output / 'data.yaml'}\nThen feed it with: {launch_command(output / PARAMETERS)}")


def compare_detector(
    detector: Annotated[Path, typer.Argument(metavar="DETECTOR", help="An Ultralytics detector: .pt or .onnx.")],
    data: DataArgument,
    output: Annotated[Path, typer.Option(help=f"The folder for {_REPORT} and {_PICTURE}.")] = Path("comparison"),
    strength: Annotated[
        list[float] | None, typer.Option(help="A strength to try; repeat for more. Default: 0.25, 0.5, 0.75 and 1.")
    ] = None,
    split: Annotated[str, typer.Option(help="Which labelled images; the detector must not have seen them.")] = "val",
    image_size: Annotated[int | None, typer.Option(min=32, help="Default: the size it was trained at.")] = None,
    device: Annotated[str, typer.Option(help="Where the detector runs: cpu, or a GPU's number.")] = "cpu",
    model: Annotated[str, typer.Option(help="A shipped model's name or a path; auto tries both open ones.")] = "auto",
    backend: BackendOption = "auto",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier report.")] = False,
    clarity: Annotated[
        list[float] | None, typer.Option(help="A clarity to try beside 0; repeat for more. Default: 0.5 and 1.")
    ] = None,
    mask: MaskOption = None,
    scene: Annotated[
        str | None, typer.Option(help="A regular expression that finds the clip or dive in an image's name.")
    ] = None,
) -> None:
    """Measure a detector's mAP on raw and restored frames, and recommend which to feed it."""
    from uw_restore_core.atomic import atomic_path
    from uw_restore_core.backends.model import default_model
    from uw_restore_tools.console import say
    from uw_restore_tools.photos.photo import Photo
    from uw_restore_tools.photos.writer import write_photo
    from uw_restore_training.detection.comparison import check_classes, detect_all, scenes_of, summarise
    from uw_restore_training.detection.dataset import read_dataset
    from uw_restore_training.detection.detector import Detector
    from uw_restore_training.detection.picture import draw_changes
    from uw_restore_training.detection.setting import PARAMETERS, RAW, Setting, candidates, launch_command

    strengths = [Look(strength=each).strength for each in strength or _STRENGTHS]
    clarities = [Look(clarity=each).clarity for each in clarity or _CLARITIES]
    if not any(strengths):
        raise RestoreError("Strength 0 is the raw frame, which is always measured. Give a strength above 0.")
    if output.is_file() or (
        not overwrite and any((output / name).exists() for name in (_REPORT, _PICTURE, PARAMETERS))
    ):
        raise RestoreError(f"{output} is taken. Name another --output folder, or pass --overwrite to replace a report.")
    dataset = read_dataset(data)
    labelled = dataset.labelled(split)
    scenes = None if scene is None else scenes_of(list(labelled), scene)
    detect = Detector(detector, image_size, device)
    check_classes(dataset, detect.names)

    with ExitStack() as opened:
        first = opened.enter_context(closing(Restorer(model, backend, mask=mask)))
        restorers = {first.model_name if model == "auto" else model: first}
        for name in map(default_model, (False, True)) if model == "auto" else ():
            if name not in restorers:
                restorers[name] = opened.enter_context(closing(Restorer(name, backend, mask=mask)))
        settings = candidates(list(restorers), strengths, clarities)
        matches = detect_all(detect, labelled, restorers, settings)
        summary = summarise(matches, dataset.names, _RESAMPLES, scenes)
        best = summary["recommended_setting"]
        shown = next((each for each in settings if each.in_report() == best), None)
        shown = shown or Setting(settings[0].model, Look(max(strengths)))
        restore = partial(shown.apply, restorers[shown.model])
        picture = draw_changes(list(labelled), matches[RAW], matches[shown], restore, str(shown))
    write_photo(Photo(picture), output / _PICTURE)
    subject = {"detector": str(detector), "data": str(data), "split": split, "model": first.model_name}
    with atomic_path(output / _REPORT) as temporary:
        temporary.write_text(json.dumps({"format_version": _REPORT_VERSION, **subject, **summary}, indent=2) + "\n")
    _print_table(summary)
    say(f"Wrote {output / _REPORT} and {output / _PICTURE}.\n{summary['recommendation']}")
    if best:
        shown.write(output / PARAMETERS, mask)
        say(launch_command(output / PARAMETERS))
    else:
        (output / PARAMETERS).unlink(missing_ok=True)  # An earlier report's, which this one no longer recommends.


def _print_table(summary: dict[str, Any]) -> None:
    from rich.console import Console
    from rich.table import Table

    caption = f"{summary['images']} images, {summary['boxes']} boxes; 95% paired intervals over {summary['resampled']}"
    headings = ("model", "strength", "clarity", "mAP50", "mAP50-95", "its change", "won/lost")
    table = Table(*headings, caption=caption, box=None, padding=(0, 1, 0, 0))
    for row in summary["settings"]:
        scores = [f"{row[metric]['value']:.3f}" for metric in ("mAP50", "mAP50-95")]
        if not row["strength"]:
            table.add_row("raw", "", "", *scores)
            continue
        setting = (Path(row["model"]).name, f"{row['strength']:g}", f"{row['clarity']:g}")
        change = "{:+.3f} ({:+.3f} {:+.3f})".format(row["mAP50-95"]["change"], *row["mAP50-95"]["change_interval"])
        table.add_row(*setting, *scores, change, f"{row['boxes_won']}/{row['boxes_lost']}")
    Console(markup=False).print(table)
