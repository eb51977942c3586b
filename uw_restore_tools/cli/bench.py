"""`uw-restore bench`."""

import importlib.util
import itertools
import re
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from uw_restore_core.backends.model import SHIPPED_MODELS, load_model, model_path
from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array, check_size
from uw_restore_core.look import Look
from uw_restore_core.picture.mask import Mask
from uw_restore_tools.bench.subjects import backends_that_run
from uw_restore_tools.bench.timing import DISTINCT_FRAMES, SIZES, Timing, rendered_frames, resized, time_subject

_PLOT_SUFFIXES = (".png", ".svg", ".pdf")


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
    clarity: Annotated[float, typer.Option(min=0.0, max=1.0, help="Also time each model with this clarity.")] = 0.0,
    mask: Annotated[
        Path | None, typer.Option(metavar="IMAGE", help="Also time each model with this mask, stretched to each size.")
    ] = None,
) -> None:
    """Time each model and back end, uint8 in to uint8 out, beside grey world + CLAHE and one global matrix."""
    from uw_restore_tools.bench import report
    from uw_restore_tools.checkup import describe_machine

    sizes = [_parse_size(text) for text in size or SIZES]
    models, peers = model or list(SHIPPED_MODELS), peer or []
    if not 0 <= seconds <= 3600:
        raise RestoreError(f"--seconds is {seconds}. Give a time from 0 to 3600.")
    for name in set(models) - {"auto"}:
        load_model(name)
    if mask:
        Mask(mask)
    settings = [[], [str(Look(clarity=clarity).clarity), str(mask or "")]] if clarity or mask else [[]]
    _check_outputs(json, plot, [*map(model_path, models), *peers, *filter(None, (source, mask))])
    subjects = [
        *(["peer", str(path)] for path in peers),  # First, as the likeliest to be refused.
        *(
            ["restorer", name, each, *setting]
            for each in backend or backends_that_run()
            for name in models
            for setting in settings
        ),
        ["grey_world_clahe"],
        ["floor"],
    ]

    frames = _read_frames(source)
    timings: list[Timing] = []
    with Console(stderr=True).status("") as status:
        for width, height in sizes:
            sized = resized(frames, width, height)
            for subject in subjects:
                status.update(f"Timing {len(timings) + 1} of {len(sizes) * len(subjects)}, at {width}x{height}")
                timings.append(time_subject(subject, sized, seconds))

    machine, described = describe_machine(), typer.format_filename(source.name) if source else "a rendered reef"
    print(f"{machine}. Frames: {described}.")
    Console(width=240).print(report.table(timings))
    if json:
        report.write_json(timings, machine, described, json)
    if plot:
        report.write_plot(timings, machine, plot)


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

    return list(itertools.islice(iter_frames(source), DISTINCT_FRAMES)) if source else rendered_frames()
