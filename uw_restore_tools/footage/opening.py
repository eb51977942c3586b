"""Footage from a path of any kind, a photo or a folder included."""

from collections import Counter
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array
from uw_restore_core.media.quirks import AS_TAGGED, Colours
from uw_restore_core.media.sample_depth import to_8_bits
from uw_restore_tools.bags.splits import are_one_recording, split_of
from uw_restore_tools.batches.origin import origin_of_recording
from uw_restore_tools.batches.planning import recordings_under
from uw_restore_tools.console import say
from uw_restore_tools.files.kinds import BAG, PHOTO, VIDEO, is_bag_file, kind_by_ending, kind_of
from uw_restore_tools.files.recordings import files_under, recording_files, require_existing
from uw_restore_tools.footage.base import Footage, Glimpse, Shot, Tell, spread
from uw_restore_tools.photos.reader import read_photo

_SAMPLED_FOR_A_PLACE = 16


def open_footage(
    path: Path | str, topics: Sequence[str] = (), colours: Colours = AS_TAGGED, tell: Tell | None = None
) -> Footage:
    """A video, a bag, a photo, or a folder of any of them, within which what cannot be read is told and passed over.

    Args:
        topics: A bag's cameras.
        colours: How a video's or a topic's YUV is coded.
        tell: Is given a sentence for whatever is assumed or mended. By default it is printed, after the path.
    """
    path = Path(path)
    require_existing(path)
    tell = tell or (lambda sentence: say(f"{path}: {sentence}", stderr=True))
    if path.is_dir() and not _is_bag_folder(path):
        return _Folder(path, tell, topics, colours)
    kind = BAG if path.is_dir() else kind_of(path)
    if kind == BAG:
        from uw_restore_tools.footage.bag import BagFootage

        return BagFootage(path, tell, topics, colours)
    if kind == PHOTO:
        return _Photo(path, tell)
    if kind == VIDEO:
        from uw_restore_tools.footage.video import VideoFootage

        return VideoFootage(path, tell, colours)
    raise RestoreError(f"{path} is not a bag, a video or a photo. Pass one of those, or a folder of them.")


def iter_frames(path: Path | str) -> Iterator[Array]:
    """Yield upright HxWx3 uint8 RGB frames from any footage, and report its damage.

    Raises:
        RestoreError: If ``path`` gives no frame at all.
    """
    footage, found = open_footage(path), False
    try:
        for frame in footage.frames():
            found = True
            yield to_8_bits(frame.upright())
    except RestoreError as error:
        raise RestoreError(f"{path}: {error}") from None
    if footage.damage:
        say(f"{path}: {'; '.join(footage.damage)}.", stderr=True)
    if not found:
        raise RestoreError(f"{path} holds no frame that can be read. Pass bags, videos or photos.")


def recordings_in(path: Path, kinds: Collection[str] = (PHOTO, VIDEO, BAG)) -> list[Path]:
    """Those at or below a path, as `enhance` finds them. The files of a split bag count as one: their folder."""
    if not path.is_dir() or _is_bag_folder(path):
        return [path] if (BAG if path.is_dir() else kind_of(path)) in kinds else []
    return _with_bags_joined(recordings_under(path, kinds))


def _some_recordings_in(folder: Path, most: int) -> list[Path]:
    """An even sample, since looking into every file of a survey would take minutes."""
    named = _with_bags_joined([file for file in files_under(folder) if kind_by_ending(file)])
    if len(named) <= most:
        return recordings_in(folder)
    sample = [named[int(share * len(named))] for share in spread(most)]
    return [path for path in sample if not (path.exists() and origin_of_recording(path))] or sample


def _with_bags_joined(files: list[Path]) -> list[Path]:
    bags = set(filter(_is_bag_folder, {file.parent for file in files if is_bag_file(file)}))
    return list(dict.fromkeys(file.parent if file.parent in bags and is_bag_file(file) else file for file in files))


def _is_bag_folder(folder: Path) -> bool:
    """A recorder that lost power has written no metadata.yaml, but names its files after the folder, or dates them."""
    names = [file.name for file in recording_files(folder) if split_of(file.name)]
    own = folder.resolve().name
    splits = filter(None, map(split_of, names))
    numbered = all(split.is_dated or (split.recording == own and split.number is not None) for split in splits)
    return bool(names) and ((numbered and are_one_recording(names)) or (folder / "metadata.yaml").exists())


class _Photo(Footage):
    def frames(self) -> Generator[Shot, None, None]:
        photo = read_photo(self.path)
        yield Shot(photo.rgb, orientation=photo.orientation)

    def glimpses(self, count: int, length: int = 1) -> Iterator[Glimpse]:
        photo = read_photo(self.path)
        yield Glimpse("", [Shot(photo.scene(), orientation=photo.orientation)])


class _Folder(Footage):
    """Numbers and seconds start again with each recording."""

    def __init__(self, path: Path, tell: Tell, topics: Sequence[str], colours: Colours) -> None:
        super().__init__(path, tell)
        self._topics, self._colours = topics, colours

    def frames(self) -> Generator[Shot, None, None]:
        self.damage, parts = [], recordings_in(self.path)
        for done, part in enumerate(parts):
            with self._passing_over(part):
                footage = self._open(part)
                for frame in footage.frames():
                    self.fraction_read = (done + footage.fraction_read) / len(parts)
                    yield frame
                self.damage += [f"{part.relative_to(self.path)}: {fault}" for fault in footage.damage]

    def glimpses(self, count: int, length: int = 1) -> Iterator[Glimpse]:
        """A recording that gives nothing leaves its places to the next."""
        parts = _some_recordings_in(self.path, _SAMPLED_FOR_A_PLACE * count)
        places = Counter(parts[int(share * len(parts))] for share in spread(count) if parts)
        owed = 0
        for part in parts:
            if owed := owed + places[part]:
                with self._passing_over(part):
                    for place, frames in self._open(part).glimpses(owed, length):
                        owed = 0
                        yield Glimpse(f"{part.name} {place}".strip(), frames)

    def _open(self, part: Path) -> Footage:
        return open_footage(part, self._topics, self._colours, lambda sentence: self._about(part, sentence))

    @contextmanager
    def _passing_over(self, part: Path) -> Iterator[None]:
        try:
            yield
        except (RestoreError, OSError) as error:
            self._about(part, str(error))

    def _about(self, part: Path, sentence: str) -> None:
        self._tell(f"{part.relative_to(self.path)}: {sentence}")
