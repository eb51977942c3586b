"""`uw-restore enhance`: photos, videos and folders of them."""

from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array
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
def enhance(
    inputs: Annotated[list[Path], typer.Argument(metavar="IN...", help="Photos, videos or folders of them.")],
    output: Annotated[Path, typer.Argument(metavar="OUT", help="A file for one input file; otherwise a folder.")],
    model: ModelOption = "auto",
    backend: BackendOption = "auto",
    compare: Annotated[
        bool, typer.Option("--compare", help="Original on the left: side by side for photos, split screen for video.")
    ] = False,
    lock: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.json", help="Apply one correction to everything. It is fitted and saved if FILE is absent."
        ),
    ] = None,
    grey: Annotated[
        str | None,
        typer.Option(
            metavar="LEFT,TOP,RIGHT,BOTTOM", help="With --lock: a grey card in the first photo, to be made neutral."
        ),
    ] = None,
    overwrite: OverwriteOption = False,
    mask: MaskOption = None,
    colour_matrix: ColourMatrixOption = "auto",
    colour_range: ColourRangeOption = "auto",
    *,
    look: Look,
) -> None:
    """Restore photos, videos and folders of them."""
    from uw_restore_tools.batches.planning import plan_media
    from uw_restore_tools.batches.reruns import Outputs, colour_settings, picture_settings
    from uw_restore_tools.batches.run import Batch
    from uw_restore_tools.files.kinds import is_photo, is_video
    from uw_restore_tools.locks.grey_card import parse_box
    from uw_restore_tools.locks.survey import refuse_new_lock, survey_lock
    from uw_restore_tools.photos.restore import restore_photos

    if grey is not None and not lock:
        raise RestoreError("--grey sets the colour of a lock. Add one, for example --lock survey.json.")
    card = None if grey is None else parse_box(grey)
    colours = Colours(colour_matrix, colour_range)
    planned, into_folder = plan_media(inputs, output)
    outputs = Outputs(planned, overwrite, skip_existing=into_folder)
    if lock and outputs.kept:
        refuse_new_lock(lock, output)
    with closing(Restorer(model, backend, mask=mask, **asdict(look))) as restorer:
        survey = [job.source for job in planned if is_photo(job.source)]
        locked = survey_lock(lock, survey, restorer, card) if lock else None
        for_photos, for_videos = (
            picture_settings(restorer, mask, locked, still) | {"compare": compare} for still in (True, False)
        )
        for_videos |= colour_settings(colours)
        jobs = outputs.still_to_do(lambda job: for_photos if is_photo(job.source) else for_videos)

        def restore_still(rgb: Array) -> Array:
            return restorer.apply_lock(rgb, locked) if locked else restorer(rgb)

        batch = Batch(jobs, skipped=len(planned) - len(jobs))
        with batch.running():
            photos = [job for job in jobs if is_photo(job.source)]
            restore_photos(photos, restore_still, batch, compare, for_photos, survey)
            for job in (job for job in jobs if is_video(job.source)):
                from uw_restore_tools.videos.restore import restore_video

                with batch.attempt(job), closing(restorer.stream()) as stream:
                    stream.lock = locked
                    restore_video(job, stream, batch, compare, for_videos, colours)
    raise typer.Exit(batch.exit_status)
