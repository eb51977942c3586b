"""The frames of any recording, for tools that only want pictures."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array
from uw_restore_core.media.sample_depth import to_8_bits
from uw_restore_tools.batch import say
from uw_restore_tools.photos.photo import read_photo
from uw_restore_tools.planning import files_under, is_bag_file, is_photo, is_video, require_existing


def iter_frames(path: Path | str) -> Iterator[Array]:
    """Yield upright HxWx3 uint8 RGB frames from a bag's cameras, a video, a photo, or a folder of any of them.

    Within a folder, a file that cannot be read is reported and passed over.

    Raises:
        RestoreError: If ``path`` gives no frame at all.
    """
    path = Path(path)
    require_existing(path)
    files = [path]
    if path.is_dir():
        files = [file for file in files_under(path) if is_photo(file) or is_video(file) or is_bag_file(file)]
    found = False
    for file in files:
        try:
            for rgb in _frames_of(file):
                found = True
                yield rgb
        except RestoreError as error:
            if file == path:
                raise RestoreError(f"{file}: {error}") from None
            say(f"{file}: {error}", stderr=True)
    if not found:
        raise RestoreError(f"{path} holds no frame that can be read. Pass bags, videos or photos.")


def _frames_of(path: Path) -> Iterator[Array]:
    if is_photo(path):
        yield to_8_bits(read_photo(path).upright())
    elif is_video(path):
        yield from _video_frames(path)
    elif is_bag_file(path):
        yield from _bag_frames(path)
    else:
        raise RestoreError("This is not a bag, a video or a photo. Pass one of those, or a folder of them.")


def _video_frames(path: Path) -> Iterator[Array]:
    from uw_restore_tools.videos.reader import Picture, open_video

    with open_video(path) as video:
        for item in video.read():
            if isinstance(item, Picture):
                yield np.ascontiguousarray(np.rot90(item.rgb, round(item.rotation / 90)))
    if video.damage:
        say(f"{path}: {'; '.join(video.damage)}.", stderr=True)


def _bag_frames(path: Path) -> Iterator[Array]:
    from uw_restore_tools.bags.cameras import choose_cameras, look_through
    from uw_restore_tools.bags.frames import FrameReader
    from uw_restore_tools.bags.reader import Bag

    bag = Bag(path)
    for notice in bag.notices():
        say(f"{path}: {notice}.", stderr=True)
    cameras, _ = choose_cameras(look_through(bag), [])
    reader = FrameReader(bag, [camera.name for camera in cameras], lambda note: say(f"{path}: {note}", stderr=True))
    for run in reader.runs():
        if run.frame:
            yield run.frame.rgb
    if damage := bag.damage():
        say(f"{'; '.join(damage)}.", stderr=True)
