"""Whether an output that exists was written, and copied, to its end."""

from collections import deque
from contextlib import suppress
from pathlib import Path

from uw_restore_core.errors import RestoreError
from uw_restore_tools.files.kinds import BAG, PHOTO, VIDEO, kind_of
from uw_restore_tools.photos import jpeg_segments
from uw_restore_tools.photos.reader import read_photo

_JPEG_START, _PNG_START, _PNG_END = b"\xff\xd8", b"\x89PNG", b"IEND\xaeB`\x82"


def is_whole(output: Path, has_record: bool) -> bool:
    """Most results end in their origin record, which spares reading them. JPEGs and bags begin with it."""
    kind = BAG if output.is_dir() else kind_of(output)
    with suppress(RestoreError):
        if kind == BAG:
            return _bag_is_whole(output)
        if kind == PHOTO:
            return _photo_is_whole(output, has_record)
        return has_record or (kind == VIDEO and _video_is_whole(output))
    return False


def _photo_is_whole(path: Path, has_record: bool) -> bool:
    stored = path.read_bytes()
    if stored.startswith(_JPEG_START):
        return jpeg_segments.end_of(stored) > 0
    if stored.startswith(_PNG_START):
        return stored.endswith(_PNG_END)
    return has_record or bool(read_photo(path))


def _video_is_whole(path: Path) -> bool:
    from uw_restore_tools.videos.reader import open_video

    with open_video(path) as video:
        return not video.is_cut_off()


def _bag_is_whole(path: Path) -> bool:
    """A file's index is written last. Only a file without one is read through."""
    from uw_restore_tools.bags.reader import Bag

    bag = Bag(path)
    for file in bag.files:
        if file.index() is None:
            deque(bag.records(file), maxlen=0)
    return not bag.damage() and (not bag.is_folder or bool(bag.metadata.files))
