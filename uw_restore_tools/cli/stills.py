"""`uw-restore stills`: the sharpest frame of each interval, raw and restored."""

import math
from contextlib import closing
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from uw_restore_core.errors import RestoreError
from uw_restore_core.look import Look
from uw_restore_core.media.quirks import Colours
from uw_restore_core.restorer import Restorer
from uw_restore_core.stream import Stream
from uw_restore_tools.cli.command import (
    BackendOption,
    ColourMatrixOption,
    ColourRangeOption,
    MaskOption,
    ModelOption,
    OverwriteOption,
    with_look,
)


@with_look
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
    lock: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.json", help="Apply one correction to everything. It is fitted and saved if FILE is absent."
        ),
    ] = None,
    overwrite: OverwriteOption = False,
    mask: MaskOption = None,
    colour_matrix: ColourMatrixOption = "auto",
    colour_range: ColourRangeOption = "auto",
    *,
    look: Look,
) -> None:
    """Take the sharpest frame of each interval, raw and restored. Exit status 3: a damaged input was salvaged."""
    from uw_restore_tools.batches.origin import digest_of
    from uw_restore_tools.batches.reruns import Outputs, colour_settings, picture_settings
    from uw_restore_tools.batches.run import Batch
    from uw_restore_tools.footage import open_footage
    from uw_restore_tools.locks.survey import footage_lock, refuse_new_lock
    from uw_restore_tools.stills.folder import StillsFolder
    from uw_restore_tools.stills.taking import plan_stills, take_stills

    if not 0.001 <= every < math.inf:
        raise RestoreError(f"--every is {every:g}. Give a number of seconds, 0.001 or more.")
    colours = Colours(colour_matrix, colour_range)
    planned, topics = plan_stills(inputs, output), topic or []
    folders = {job: StillsFolder(job.target, overwrite) for job in planned}
    outputs = Outputs(list(planned), overwrite, skip_existing=True)
    if lock and outputs.kept:
        refuse_new_lock(lock, output)
    with closing(Restorer(model, backend, mask=mask, **asdict(look))) as restorer:
        quietly = [open_footage(job.source, topics, colours, lambda _: None) for job in planned]
        locked = footage_lock(lock, quietly, restorer) if lock else None
        chosen = digest_of(repr(sorted({name.strip("/") for name in topics})).encode()) if topics else None
        settings = picture_settings(restorer, mask, locked) | {"every": every, "topic": chosen, "png": png}
        settings |= colour_settings(colours)
        to_do = {job.target for job in outputs.still_to_do(lambda _: settings)}
        jobs = [job for job in planned if job.target in to_do or not folders[job].is_whole()]

        def new_stream() -> Stream:
            stream = restorer.stream()
            stream.lock = locked
            return stream

        batch = Batch(jobs, skipped=len(planned) - len(jobs))
        with batch.running():
            for job in jobs:
                with batch.attempt(job):
                    footage = open_footage(job.source, topics, colours, partial(batch.note, job))
                    take_stills(job, planned[job], footage, folders[job], new_stream, batch, settings)
    raise typer.Exit(batch.exit_status)
