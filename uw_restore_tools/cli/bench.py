"""`uw-restore bench`."""

import importlib.util
import itertools
import re
import shutil
from contextlib import closing
from dataclasses import asdict, replace
from functools import partial
from json import dumps
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from uw_restore_core.backends.cleaner_file import cleaner_path, load_cleaner
from uw_restore_core.backends.model import SHIPPED_MODELS, load_model, model_path
from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array, check_size
from uw_restore_core.look import Look
from uw_restore_core.picture.mask import Mask
from uw_restore_core.restorer import Restorer
from uw_restore_tools.bench.subjects import backends_that_run
from uw_restore_tools.bench.timing import DISTINCT_FRAMES, SIZES, Timing, rendered_frames, resized, time_subject
from uw_restore_tools.cli.command import with_look

_PLOT_SUFFIXES = (".png", ".svg", ".pdf")


@with_look
def bench(
    source: Annotated[
        Path | None,
        typer.Option(
            "--input", help="A clip, bag, photo or folder to take frames from.", show_default="a rendered reef"
        ),
    ] = None,
    model: Annotated[list[str] | None, typer.Option(help="Repeat for several.", show_default="all shipped")] = None,
    backend: Annotated[list[str] | None, typer.Option(help="Repeat for several.", show_default="all that run")] = None,
    size: Annotated[
        list[str] | None,
        typer.Option(help="480p, 720p, 1080p, 4k or WxH. Repeat for several.", show_default="all four"),
    ] = None,
    peer: Annotated[
        list[Path] | None,
        typer.Option(exists=True, dir_okay=False, help="Another network's ONNX file: 1x3xHxW RGB in 0..1, in and out."),
    ] = None,
    seconds: Annotated[float, typer.Option(help="How long to time each row; five frames at least.")] = 3.0,
    json: Annotated[Path | None, typer.Option(dir_okay=False, help="Also write the results here.")] = None,
    plot: Annotated[Path | None, typer.Option(dir_okay=False, help="Also draw them here; needs matplotlib.")] = None,
    mask: Annotated[
        Path | None, typer.Option(metavar="IMAGE", help="Also time each model with this mask, stretched to each size.")
    ] = None,
    locked: Annotated[bool, typer.Option("--locked", help="Also time each row under a lock.")] = False,
    yuv: Annotated[
        bool, typer.Option("--yuv", help="Also time each row on a decoder's planes, as live video runs.")
    ] = False,
    filters: Annotated[
        bool, typer.Option("--filters", help="Also time and score FFmpeg's hqdn3d and nlmeans; needs ffmpeg.")
    ] = False,
    *,
    look: Look,
) -> None:
    """Time each model and back end, 8 bits in to 8 bits out, beside grey world + CLAHE and one global matrix.

    With picture settings or a mask, each model gets a second row with them.
    """
    from uw_restore_tools.bench import denoisers, report
    from uw_restore_tools.doctor.checkup import describe_machine

    sizes = [_parse_size(text) for text in size or SIZES]
    models, peers = model or list(SHIPPED_MODELS), peer or []
    if not 0 <= seconds <= 3600:
        raise RestoreError(f"--seconds is {seconds}. Give a time from 0 to 3600.")
    for name in set(models) - {"auto"}:
        load_model(name)
    if mask:
        Mask(mask)
    if look.cleaner != "auto":
        load_cleaner(look.cleaner)
    if filters and not shutil.which("ffmpeg"):
        raise RestoreError("--filters needs the ffmpeg command, which is not installed. Run `apt install ffmpeg`.")
    _check_outputs(
        json, plot, [*map(model_path, models), cleaner_path(look.cleaner), *peers, *filter(None, (source, mask))]
    )
    frames = _read_frames(source)

    with Console(stderr=True).status("Scoring") as status:
        looks = [(Look(), "")] + [(look, str(mask or ""))] * (look != Look() or mask is not None)
        variants = ["", *["lock"] * locked, *["yuv"] * yuv]
        scored = look.cleans or filters
        untouched = denoisers.noise_score(list, frames) if scored else None
        subjects: list[tuple[list[str], float | None]] = [
            (["peer", str(path)], None) for path in peers
        ]  # The likeliest refusals.
        for each, name, (row_look, row_mask) in itertools.product(backend or backends_that_run(), models, looks):
            score = _score(name, each, row_look, frames) if row_look.cleans else untouched
            subjects += [
                (["restorer", name, each, dumps(asdict(row_look)), kind, row_mask], score) for kind in variants
            ]
        subjects += [(["grey_world_clahe"], None), (["floor"], None)]
        best_filters = [denoisers.best_setting(name, frames) for name in denoisers.FILTERS if filters]

        timings: list[Timing] = []
        for width, height in sizes:
            sized = resized(frames, width, height)
            for subject, score in subjects:
                status.update(f"Timing {subject[0]}, row {len(timings) + 1}, at {width}x{height}")
                stretch = [str(width), str(height)] * (subject[0] == "restorer")
                timings.append(replace(time_subject(subject + stretch, sized, seconds), noise_db=score))
            for score, description in best_filters:
                timings.append(replace(denoisers.time_filter(description, sized, seconds), noise_db=score))

    machine, described = describe_machine(), typer.format_filename(source.name) if source else "a rendered reef"
    print(f"{machine}. Frames: {described}.")
    Console(width=240).print(report.table(timings))
    if json:
        report.write_json(timings, machine, described, json)
    if plot:
        report.write_plot(timings, machine, plot)


def _score(model: str, backend: str, look: Look, frames: list[Array]) -> float:
    from uw_restore_tools.bench.denoisers import noise_score, through_cleaner

    with closing(Restorer(model, backend, **asdict(look))) as restorer:
        return noise_score(partial(through_cleaner, restorer), frames)


def _parse_size(text: str) -> tuple[int, int]:
    if text.lower() in SIZES:
        return SIZES[text.lower()]
    match = re.fullmatch(r"(\d{1,9})x(\d{1,9})", text.lower())
    if not match:
        raise RestoreError(
            f"--size {text} is not a size. Use {', '.join(SIZES)}, or a width and height like 1600x1200."
        )
    check_size(int(match[1]), int(match[2]))
    return int(match[1]), int(match[2])


def _check_outputs(json: Path | None, plot: Path | None, inputs: list[Path]) -> None:
    taken = {path.resolve() for path in inputs}
    for output in filter(None, (json, plot)):
        if output.resolve() in taken:
            raise RestoreError(f"{output} is already an input or an output of this run. Give another name.")
        taken.add(output.resolve())
    if plot and plot.suffix.lower() not in _PLOT_SUFFIXES:
        raise RestoreError(f"--plot {plot} is not a picture's name. End it in {', '.join(_PLOT_SUFFIXES)}.")
    if plot and not importlib.util.find_spec("matplotlib"):
        raise RestoreError("--plot needs matplotlib. Run `pip install matplotlib`.")


def _read_frames(source: Path | None) -> list[Array]:
    from uw_restore_tools.footage import iter_frames

    if source is None:
        return rendered_frames()
    frames = list(itertools.islice(iter_frames(source), DISTINCT_FRAMES))
    return resized(frames, frames[0].shape[1], frames[0].shape[0])  # A folder's photos may differ in size.
