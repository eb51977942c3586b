"""Whether a file is a photo, a video or a bag.

Its content decides. Its ending speaks only for a damaged file, and chooses an output's format.
"""

import functools
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path

from uw_restore_core.errors import RestoreError
from uw_restore_tools.photos.formats import format_of_photo, is_run_of_jpegs

PHOTO, VIDEO, BAG = "photo", "video", "bag"

PHOTO_FORMATS = {
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
    ".png": "PNG",
    ".tif": "TIFF",
    ".tiff": "TIFF",
    ".webp": "WEBP",
    ".bmp": "BMP",
    ".heic": "HEIF",
    ".heif": "HEIF",
}
VIDEO_OUTPUTS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska"}
_VIDEO_ENDINGS = {*VIDEO_OUTPUTS, ".avi", ".webm", ".mts", ".m2ts", ".ts", ".mpg", ".mpeg", ".wmv", ".asf", ".mxf"}
_VIDEO_ENDINGS |= {".h264", ".264", ".h265", ".265", ".hevc"}
_BAG_NAME = re.compile(r"\.(mcap|db3)(\.zstd)?$|\.bag(\.active)?$", re.IGNORECASE)
_BAG_MAGICS = (b"#ROSBAG V", b"\x89MCAP")
_PROBED_PACKETS = 2000


def kind_of(path: Path) -> str | None:
    """``PHOTO``, ``VIDEO``, ``BAG`` or None."""
    with suppress(OSError):
        if path.is_file():
            status = path.stat()
            return _kind_of_file(path.absolute(), status.st_size, status.st_mtime_ns)
    return kind_by_ending(path)


def kind_by_ending(path: Path) -> str | None:
    ending = path.suffix.lower()
    return (
        PHOTO if ending in PHOTO_FORMATS else VIDEO if ending in _VIDEO_ENDINGS else BAG if is_bag_file(path) else None
    )


def is_photo(path: Path) -> bool:
    return kind_of(path) == PHOTO


def is_video(path: Path) -> bool:
    return kind_of(path) == VIDEO


def is_bag_file(path: Path) -> bool:
    """By its name, as rosbag2 tells its own files."""
    return bool(_BAG_NAME.search(path.name))


@functools.lru_cache(maxsize=2**16)
def _kind_of_file(path: Path, _size: int, _changed: int) -> str | None:
    promised = kind_by_ending(path)
    with path.open("rb") as file:
        start = file.read(16)
    if start.startswith(_BAG_MAGICS):
        return BAG
    if format := format_of_photo(path):
        return VIDEO if format == "JPEG" and promised != PHOTO and is_run_of_jpegs(path) else PHOTO
    # FFmpeg would find the video inside a bag.
    may_be_bag = start.startswith(b"SQLite") or path.suffix.lower() == ".zstd"
    return VIDEO if promised == VIDEO or (not may_be_bag and _plays(path)) else promised


def _plays(path: Path) -> bool:
    """Two frames must come out, since FFmpeg will guess a format for almost any bytes."""
    import av

    from uw_restore_tools.videos.reader import open_video

    frames = 0
    with suppress(RestoreError, av.FFmpegError), open_video(path) as video:
        for packet in islice(video.container.demux(video.stream), _PROBED_PACKETS):
            with suppress(av.FFmpegError):
                frames += sum(not frame.is_corrupt for frame in packet.decode())
            if frames > 1:
                return True
    return False
