"""`uw-restore bag`: ROS 2 and ROS 1 bags, without ROS."""

from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from uw_restore_core.look import Look
from uw_restore_core.media.quirks import Colours
from uw_restore_core.restorer import Restorer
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
    model: ModelOption = "auto",
    backend: BackendOption = "auto",
    overwrite: OverwriteOption = False,
    mask: MaskOption = None,
    colour_matrix: ColourMatrixOption = "auto",
    colour_range: ColourRangeOption = "auto",
    *,
    look: Look,
) -> None:
    """Restore the cameras in rosbags and copy everything else. Exit status 3: a damaged bag was salvaged."""
    from uw_restore_tools.bags.restore import restore_bag
    from uw_restore_tools.batches.origin import digest_of
    from uw_restore_tools.batches.planning import plan_bags
    from uw_restore_tools.batches.reruns import Outputs, colour_settings, picture_settings
    from uw_restore_tools.batches.run import Batch

    colours = Colours(colour_matrix, colour_range)
    planned = plan_bags(inputs, output)
    outputs = Outputs(planned, overwrite, skip_existing=len(inputs) > 1)
    with closing(Restorer(model, backend, mask=mask, **asdict(look))) as restorer:
        chosen = digest_of(repr(sorted({name.strip("/") for name in topic})).encode()) if topic else None
        settings = picture_settings(restorer, mask) | {"topic": chosen, "replace": replace} | colour_settings(colours)
        jobs = outputs.still_to_do(lambda _: settings)
        batch = Batch(jobs, skipped=len(planned) - len(jobs))
        with batch.running():
            for job in jobs:
                with batch.attempt(job):
                    restore_bag(job, restorer.stream, batch, topic or [], replace, settings, colours)
    raise typer.Exit(batch.exit_status)
