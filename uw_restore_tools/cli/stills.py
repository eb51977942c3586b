"""`uw-restore stills`: the sharpest frame of each interval, raw and restored."""

import math
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from uw_restore_core.errors import RestoreError
from uw_restore_core.look import Look
from uw_restore_core.media.quirks import Colours
from uw_restore_core.restorer import Restorer
from uw_restore_tools.batches.job import Running
from uw_restore_tools.cli.command import (
    BackendOption,
    ColourMatrixOption,
    ColourRangeOption,
    LockOption,
    MaskOption,
    ModelOption,
    OverwriteOption,
    with_look,
    with_running,
)


@with_look
@with_running
def stills(
    inputs: Annotated[list[Path], typer.Argument(metavar="IN...", help="Videos, bags or folders of them.")],
    output: Annotated[Path, typer.Argument(metavar="OUT", help="A folder for raw/, restored/ and the tables.")],
    every: Annotated[float, typer.Option(metavar="SECONDS", help="The interval from which each still is chosen.")],
    topic: Annotated[
        list[str] | None, typer.Option(help="A bag's image topic; repeat for more. Default: the colour cameras.")
    ] = None,
    png: Annotated[bool, typer.Option("--png", help="Write lossless PNG instead of JPEG.")] = False,
    model: ModelOption = "auto",
    backend: BackendOption = "auto",
    lock: LockOption = None,
    overwrite: OverwriteOption = False,
    mask: MaskOption = None,
    colour_matrix: ColourMatrixOption = "auto",
    colour_range: ColourRangeOption = "auto",
    *,
    look: Look,
    running: Running,
) -> None:
    """Take the sharpest frame of each interval, raw and restored. Exit status 3: a damaged input was salvaged."""
    from uw_restore_tools.batches.execution import run_batch
    from uw_restore_tools.batches.reruns import Outputs
    from uw_restore_tools.batches.settings import footage_settings, picture_settings
    from uw_restore_tools.locks.batch import batch_lock
    from uw_restore_tools.stills.folder import RECORD_ENDING
    from uw_restore_tools.stills.taking import StillsTask, plan_stills

    if not 0.001 <= every < math.inf:
        raise RestoreError(f"--every is {every:g}. Give a number of seconds, 0.001 or more.")
    colours, topics = Colours(colour_matrix, colour_range), tuple(topic or ())
    planned, records = plan_stills(inputs, output), sorted(output.glob(f"*{RECORD_ENDING}"))
    outputs = Outputs(planned, overwrite, skip_existing=True, other_names=lambda _: records)
    with closing(Restorer(model, backend, mask=mask, **asdict(look))) as restorer:
        locked = batch_lock(lock, outputs, output, restorer, colours, topics) if lock else None
        settings = picture_settings(restorer, mask, locked) | footage_settings(topics, colours)
        settings |= {"every": every, "png": png}
        task = StillsTask(every, topics, png, locked, colours, overwrite)
        raise typer.Exit(run_batch(task, outputs, lambda _: settings, restorer, mask, running))
