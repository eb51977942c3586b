"""Parts of a bag, read without reading the rest."""

from collections.abc import Generator, Iterator
from itertools import islice
from pathlib import Path

from uw_restore_tools.bags.reader import Bag
from uw_restore_tools.bags.records import Index, Message, Record, StorageFile

# A smaller bag may be one chunk, which cannot be entered in the middle.
_LEAST_TO_SEEK_IN = 16 * 2**20
_SAMPLED_SHARES, _SAMPLE_BYTES, _SAMPLE_RECORDS = (0.0, 0.25, 0.5, 0.75), 16 * 2**20, 5000


class Excerpts(Bag):
    """At first it reads as a few samples of the bag, enough to find its cameras. After ``move_to``, as the rest of it.

    Damage is passed over without a word. A bag that cannot be sought in is read through instead, but not decoded.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._seeks = self.size >= _LEAST_TO_SEEK_IN and all(file.can_seek for file in self.files)
        self._rest: Iterator[Record] | None = None
        self._cursors: dict[str, _Cursor] = {}

    def move_to(self, share: float, topic: str) -> None:
        """For one topic's messages. Where the bag is read through, none is given twice."""
        if self._seeks:
            self._rest = self._from(share)
            return
        if topic not in self._cursors or not share:
            self._cursors[topic] = _Cursor(self._messages(topic), sum(1 for _ in self._messages(topic)))
        self._rest = self._cursors[topic].from_share(share)

    def index(self, file: StorageFile) -> Index | None:
        return None if self._seeks else super().index(file)

    def records(self, file: StorageFile, start: float | None = None) -> Generator[Record, None, None]:
        if self._rest is not None:
            yield from self._rest
        elif not self._seeks:
            yield from super().records(file)
        elif file is self.files[0]:
            for share in _SAMPLED_SHARES:
                size = 0
                for record in islice(self._from(share), _SAMPLE_RECORDS):
                    yield record
                    if (size := size + len(record.data) if isinstance(record, Message) else size) > _SAMPLE_BYTES:
                        break

    def _from(self, share: float) -> Iterator[Record]:
        skipped = share * self.size
        for file in self.files:
            if skipped < file.size:
                yield from super().records(file, max(skipped, 0) / max(file.size, 1))
            skipped -= file.size

    def _messages(self, topic: str) -> Iterator[Message]:
        for file in self.files:
            records = super().records(file)
            yield from (record for record in records if isinstance(record, Message) and record.topic.name == topic)


class _Cursor:
    def __init__(self, messages: Iterator[Message], count: int) -> None:
        self._numbered, self._count = enumerate(messages), count

    def from_share(self, share: float) -> Iterator[Message]:
        return (message for number, message in self._numbered if number >= int(share * self._count))
