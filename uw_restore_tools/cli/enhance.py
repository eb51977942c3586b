"""`uw-restore enhance`: photos, videos and folders of them."""

from contextlib import closing
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any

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
    MaxHeightOption,
    ModelOption,
    OverwriteOption,
    with_look,
    with_running,
)
from uw_restore_tools.videos.delivery import Encoding, Span


def _video_option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel="Video")


@with_look
@with_running
def enhance(
    inputs: Annotated[list[Path], typer.Argument(metavar="IN...", help="Photos, videos or folders of them.")],
    output: Annotated[Path, typer.Argument(metavar="OUT", help="A file for one input file; otherwise a folder.")],
    model: ModelOption = "auto",
    backend: BackendOption = "auto",
    compare: Annotated[
        bool, typer.Option("--compare", help="Original on the left: side by side for photos, split screen for video.")
    ] = False,
    lock: LockOption = None,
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
    max_height: MaxHeightOption = 0,
    start: Annotated[str | None, _video_option("TIME", "Where to begin, as 90.5 or 1:30.5.")] = None,
    end: Annotated[str | None, _video_option("TIME", "Where to stop, counted from the video's beginning too.")] = None,
    codec: Annotated[str, _video_option("NAME", "h264 or h265.")] = "h264",
    crf: Annotated[float | None, _video_option("N", "1 to 51; higher is smaller. 18 in h264, 22 in h265.")] = None,
    *,
    look: Look,
    running: Running,
) -> None:
    """Restore photos, videos and folders of them."""
    from uw_restore_tools.batches.execution import run_batch
    from uw_restore_tools.batches.media import restore_media
    from uw_restore_tools.batches.planning import other_media_names, plan_media
    from uw_restore_tools.batches.reruns import Outputs
    from uw_restore_tools.batches.settings import colour_settings, picture_settings
    from uw_restore_tools.files.kinds import is_photo
    from uw_restore_tools.locks.batch import batch_lock
    from uw_restore_tools.locks.grey_card import parse_box
    from uw_restore_tools.photos.restore import PhotoTask, with_neighbours
    from uw_restore_tools.videos.restore import VideoTask

    if grey is not None and not lock:
        raise RestoreError("--grey sets the colour of a lock. Add one, for example --lock survey.json.")
    card = None if grey is None else parse_box(grey)
    colours, span, encoding = Colours(colour_matrix, colour_range), Span.parse(start, end), Encoding(codec, crf)
    planned, into_folder = plan_media(inputs, output)
    survey = [job.source for job in planned if is_photo(job.source)]
    delivery = span.settings() | encoding.settings()
    if delivery and len(survey) == len(planned):
        raise RestoreError(f"--{next(iter(delivery))} is for videos, and the inputs hold none. Leave it out.")
    other_names = partial(other_media_names, output=output) if into_folder and output.exists() else None
    outputs = Outputs(with_neighbours(planned), overwrite, into_folder, other_names)
    with closing(Restorer(model, backend, mask=mask, max_height=max_height, **asdict(look))) as restorer:
        locked = batch_lock(lock, outputs, output, restorer, colours, photos=survey, card=card) if lock else None
        for_photos, for_videos = (
            picture_settings(restorer, mask, locked, still) | {"compare": compare} for still in (True, False)
        )
        for_videos |= colour_settings(colours) | delivery
        task = partial(restore_media, PhotoTask(locked, compare), VideoTask(locked, compare, colours, span, encoding))
        status = run_batch(
            task, outputs, lambda job: for_photos if is_photo(job.source) else for_videos, restorer, mask, running
        )
    raise typer.Exit(status)
