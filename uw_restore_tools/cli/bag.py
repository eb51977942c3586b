"""`uw-restore bag`: ROS 2 and ROS 1 bags, without ROS."""

import dataclasses
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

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
    MaxHeightOption,
    ModelOption,
    OverwriteOption,
    with_look,
    with_running,
)


@with_look
@with_running
def bag(
    inputs: Annotated[list[Path], typer.Argument(metavar="IN...", help="Bag folders, or .mcap, .db3 or .bag files.")],
    output: Annotated[
        Path,
        typer.Argument(metavar="OUT", help="The new bag, or an .mp4 of one camera. For several inputs, a folder."),
    ],
    topic: Annotated[
        list[str] | None, typer.Option(help="An image topic to restore; repeat for more. Default: the colour cameras.")
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Put restored images on the original topics instead of adding new ones.")
    ] = False,
    share_correction: Annotated[
        bool, typer.Option("--share-correction", help="Give all cameras one correction, as a stereo pair needs.")
    ] = False,
    lock: LockOption = None,
    max_height: MaxHeightOption = 0,
    model: ModelOption = "auto",
    backend: BackendOption = "auto",
    overwrite: OverwriteOption = False,
    mask: MaskOption = None,
    colour_matrix: ColourMatrixOption = "auto",
    colour_range: ColourRangeOption = "auto",
    *,
    look: Look,
    running: Running,
) -> None:
    """Restore the cameras in rosbags and copy everything else. Exit status 3: a damaged bag was salvaged."""
    from uw_restore_tools.bags.restore import BagJob, BagTask
    from uw_restore_tools.batches.execution import run_batch
    from uw_restore_tools.batches.planning import plan_bags
    from uw_restore_tools.batches.reruns import Outputs
    from uw_restore_tools.batches.settings import footage_settings, picture_settings
    from uw_restore_tools.locks.batch import batch_lock

    colours, topics = Colours(colour_matrix, colour_range), tuple(topic or ())
    task = BagTask(topics, replace, share_correction, colours=colours)
    planned = [BagJob(job.source, job.target, job.size, choice=task) for job in plan_bags(inputs, output)]
    outputs = Outputs(planned, overwrite, skip_existing=len(inputs) > 1)
    with closing(Restorer(model, backend, mask=mask, max_height=max_height, **dataclasses.asdict(look))) as restorer:
        locked = batch_lock(lock, outputs, output, restorer, colours, topics) if lock else None
        settings = picture_settings(restorer, mask, locked) | footage_settings(topics, colours) | {"replace": replace}
        settings |= {"share_correction": True} if share_correction else {}
        task = dataclasses.replace(task, lock=locked)
        raise typer.Exit(run_batch(task, outputs, lambda _: settings, restorer, mask, running))
