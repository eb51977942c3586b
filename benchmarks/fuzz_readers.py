"""Damages small bags and TIFFs at random, and checks what the readers make of them.

    python benchmarks/fuzz_readers.py mcap --seconds 600      # or ros1, sqlite, tiff
    python benchmarks/fuzz_readers.py mcap --first 1234 --cases 1      # one case again

A case fails on a hang, on running out of memory, on any exception but a RestoreError, on an invented message, and on a
loss that is not reported. Damage inside a payload that has no checksum cannot be seen, and is allowed for. A case's
number is its seed. The inputs are written by rosbags, mcap, sqlite3 and tifffile, not by the code under test.
"""

import argparse
import io
import itertools
import random
import resource
import shutil
import signal
import sqlite3
import sys
import time
import traceback
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tifffile
import zstandard
from mcap.writer import CompressionType, Writer
from PIL import Image
from rosbags import rosbag1

from uw_restore_core.errors import RestoreError
from uw_restore_tools.bags.cameras import look_through
from uw_restore_tools.bags.reader import Bag
from uw_restore_tools.bags.records import Message
from uw_restore_tools.bags.writer import create_bag
from uw_restore_tools.photos.reader import read_photo
from uw_restore_tools.photos.writer import write_photo

SECONDS_PER_CASE, MEMORY_BYTES = 5, 2**30
TOPICS = ("/camera", "/imu", "/dvl")
Row = tuple[str, int, bytes]


@dataclass
class Sample:
    label: str
    name: str
    files: dict[str, bytes]  # The last is the one that gets damaged.
    checked: bool = False  # Checksums cover every message or pixel.
    packed: bool = False  # One wrong byte can alter many messages.


@dataclass
class Harm:
    kind: str
    at: int
    length: int

    @classmethod
    def choose(cls, chance: random.Random, size: int) -> "Harm":
        kind = chance.choice(["flip", "flip", "flip", "cut", "zero tail", "zeros", "noise", "length"])
        # Headers and indexes are at the two ends, and at the starts of pages.
        at = chance.choice(
            [
                *(chance.randrange(size) for _ in range(3)),
                chance.randrange(min(size, 300)),
                size - 1 - chance.randrange(min(size, 600)),
                min(chance.randrange(size) // 512 * 512 + chance.choice([0, chance.randrange(48)]), size - 1),
            ]
        )
        length = {"flip": 1, "length": 4, "zeros": chance.choice([16, 512, 4096]), "noise": chance.choice([2, 64, 512])}
        return cls(kind, at, min(length.get(kind, size), size - at))

    def apply(self, data: bytes, chance: random.Random) -> bytes:
        filler = {
            "flip": bytes([data[self.at] ^ 1 << chance.randrange(8)]),
            "cut": b"",
            "noise": chance.randbytes(min(self.length, 512)),
            "length": chance.choice([2**31 - 1, 2**32 - 1, 2**30, 2**24, 1]).to_bytes(4, "little")[: self.length],
        }.get(self.kind, bytes(self.length))
        return data[: self.at] + filler + data[self.at + self.length :]


def recording() -> list[Row]:
    """Long and short messages, some of them repetitive. None ends in zeros, so that a zeroed end shows."""
    chance = random.Random(0)
    payloads = (
        lambda: chance.randbytes(chance.randrange(900, 2600)),
        lambda: bytes(chance.choices(b"\0\0\0\1\5\6", k=120)),
        lambda: chance.randbytes(21),
    )
    return [
        (TOPICS[index % 3], 1_700_000_000 * 10**9 + index * 10**7, b"\0\1\0\0" + payloads[index % 3]() + b"\xff")
        for index in range(45)
    ]


def mcap_samples(folder: Path) -> Iterator[Sample]:
    for label, options in {
        "zstd": {},
        "lz4": {"compression": CompressionType.LZ4},
        "plain": {"compression": CompressionType.NONE},
        "plain, no checksums": {"compression": CompressionType.NONE, "enable_crcs": False},
        "zstd, no checksums": {"enable_crcs": False},
        "no chunks": {"use_chunking": False},
    }.items():
        file = io.BytesIO()
        writer = Writer(file, chunk_size=4000, **options)
        writer.start("ros2")
        writer.add_attachment(1, 2, "calibration.yaml", "text/yaml", b"fx: 500")
        writer.add_metadata("mission", {"site": "reef"})
        schema = writer.register_schema("acme_msgs/msg/Blob", "ros2msg", b"uint8[] data")
        channels = {topic: writer.register_channel(topic, "cdr", schema) for topic in TOPICS}
        for topic, stamp, data in recording():
            writer.add_message(channels[topic], stamp, data, stamp)
        writer.finish()
        checked = label in ("zstd", "lz4", "plain")
        yield Sample(label, "in.mcap", {"in.mcap": file.getvalue()}, checked, packed="zstd" in label)
        if label == "plain":
            yield Sample("packed whole", "in.mcap.zstd", {"in.mcap.zstd": zstandard.compress(file.getvalue())}, True)


def ros1_samples(folder: Path) -> Iterator[Sample]:
    for compression in ("NONE", "LZ4", "BZ2"):
        writer = rosbag1.Writer(folder / f"{compression}.bag")
        writer.chunk_threshold = 4000
        if compression != "NONE":
            writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
        with writer:
            described = {"msgdef": "uint8[] data", "md5sum": "f" * 32, "callerid": "/driver", "latching": 0}
            connections = {topic: writer.add_connection(topic, "acme_msgs/msg/Blob", **described) for topic in TOPICS}
            for topic, stamp, data in recording():
                writer.write(connections[topic], stamp, data)
        stored = {"in.bag": writer.path.read_bytes()}
        yield Sample(compression, "in.bag", stored, checked=compression == "BZ2", packed=compression == "LZ4")


def sqlite_samples(folder: Path) -> Iterator[Sample]:
    for page_size, mode in ((4096, "MEMORY"), (1024, "MEMORY"), (512, "MEMORY"), (1024, "WAL")):
        path = folder / f"{page_size}{mode}.db3"
        with closing(sqlite3.connect(path)) as database:
            database.executescript(
                f"PRAGMA page_size = {page_size}; PRAGMA journal_mode = {mode}; PRAGMA synchronous = OFF;"
                "CREATE TABLE topics(id INTEGER PRIMARY KEY, name TEXT NOT NULL, type TEXT NOT NULL,"
                " serialization_format TEXT NOT NULL, offered_qos_profiles TEXT NOT NULL);"
                "CREATE TABLE messages(id INTEGER PRIMARY KEY, topic_id INTEGER NOT NULL, timestamp INTEGER NOT NULL,"
                " data BLOB NOT NULL);"
                "CREATE INDEX timestamp_idx ON messages (timestamp ASC);"
            )
            for topic in TOPICS:
                database.execute("INSERT INTO topics VALUES (NULL, ?, 'acme_msgs/msg/Blob', 'cdr', '')", (topic,))
            for index, (topic, stamp, data) in enumerate(recording()):
                database.execute("INSERT INTO messages VALUES (NULL, ?, ?, ?)", (TOPICS.index(topic) + 1, stamp, data))
                if index % 9 == 8:
                    database.commit()
            files = {"in.db3": path.read_bytes()}
            if mode == "WAL":
                files["in.db3-wal"] = Path(f"{path}-wal").read_bytes()
        yield Sample(f"{page_size} {mode}", "in.db3", files, checked=mode == "WAL")
        if page_size == 4096:
            yield Sample(
                "packed whole", "in.db3.zstd", {"in.db3.zstd": zstandard.compress(files["in.db3"])}, packed=True
            )


def tiff_samples(folder: Path) -> Iterator[Sample]:
    deep = np.random.default_rng(0).integers(0, 65536, (20, 24, 4), np.uint16)
    extras = [(33922, "d", 6, (0, 0, 0, 5e5, 7e6, 0)), (700, "B", 9, b"<x:xmp/> "), (274, "H", 1, 6)]
    for label, samples, options in (
        ("deflate", deep[..., :3], {"compression": "zlib", "predictor": True, "rowsperstrip": 8}),
        ("tiles", deep[..., :3], {"tile": (16, 16), "byteorder": ">"}),
        ("planes", deep[..., :3].transpose(2, 0, 1), {"planarconfig": "separate", "bigtiff": True}),
        ("premultiplied", deep, {"extrasamples": ["assocalpha"]}),
        ("8 bits", deep[..., :3].astype(np.uint8), {"rowsperstrip": 4}),
    ):
        file = io.BytesIO()
        tifffile.imwrite(file, samples, photometric="rgb", extratags=extras, **options)
        yield Sample(label, "in.tif", {"in.tif": file.getvalue()})
    exif = Image.Exif()
    exif[0x8769], exif[0x8825] = {0x9003: "2024:06:01 09:00:00"}, {1: "S", 2: (18.0, 17.0, 9.25)}
    for label, samples, options in (
        ("LZW", deep[..., 0], {"compression": "tiff_lzw"}),
        ("EXIF", deep[..., :3].astype(np.uint8), {"exif": exif.tobytes()}),
    ):
        file = io.BytesIO()
        Image.fromarray(samples).save(file, "TIFF", **options)
        yield Sample(label, "in.tif", {"in.tif": file.getvalue()})
    file = io.BytesIO()
    tifffile.imwrite(file, deep[..., 0], metadata=None)
    as_16, as_12 = (b"\x02\x01\x03\0\x01\0\0\0" + bytes([bits]) for bits in (16, 12))
    yield Sample("12 bits", "in.tif", {"in.tif": file.getvalue().replace(as_16, as_12)})


SAMPLES = {"mcap": mcap_samples, "ros1": ros1_samples, "sqlite": sqlite_samples, "tiff": tiff_samples}


def copy_bag(path: Path) -> tuple[list[Row], bool]:
    """The messages that reach the output, and whether any damage or loss is reported."""
    try:
        bag, rows = Bag(path), []
        look_through(bag)
        with create_bag(bag, path.with_name(f"out{bag.files[0].suffix}")) as writer:
            for record in bag.records(bag.files[0]):
                writer.write(bag.files[0], record)
                if isinstance(record, Message):
                    rows.append((record.topic.name, record.time, record.data))
    except RestoreError:
        return [], True
    return rows, bool(bag.damage())


def judge_bag(path: Path, sample: Sample, harms: list[Harm], originals: list[Row]) -> str:
    rows, reported = copy_bag(path)
    if not harms:
        assert (rows, reported) == (originals, False), "the undamaged file is misread"
    if not sample.checked:  # Nothing shows that a topic's name was changed, and in a database, nothing at all.
        assert len({row[0] for row in rows}) <= len(TOPICS) + len(harms), "invented topics"
        rows, originals = ([("", stamp, data) for _, stamp, data in each] for each in (rows, originals))
    strangers, lost = Counter(rows) - Counter(originals), Counter(originals) - Counter(rows)
    # Zeros that start inside a database's last sectors are the same as a message that ends in zeros.
    unseen = [
        harm for harm in harms if sample.name == "in.db3" and harm.length < 4096 and (harm.at % 512 or harm.length < 64)
    ]
    overwrites = [
        harm for harm in harms if harm.kind not in ("cut", "zero tail") or (harm.kind != "cut" and harm in unseen)
    ]
    # One harm can cost a chunk its checksum, and a second then goes unseen.
    checked = sample.checked and not (len(harms) > 1 and reported)
    for _, stamp, data in strangers.elements():
        assert overwrites and not checked, f"a {len(data)}-byte message is invented"
        # It must be an original with some of its bytes overwritten, and so have its time or its contents.
        twins = [row for row in +lost if len(row[2]) == len(data)]
        twins = [row for row in twins if row[1] == stamp or row[2][-8:] == data[-8:]] or twins * reported
        assert twins or (sample.packed and reported), f"a {len(data)}-byte message is invented"
        lost.subtract(twins[:1])
    assert sample.packed or strangers.total() <= 3 * len(overwrites), f"{strangers.total()} messages are altered"
    # A log that ends just after a commit is the same as one that was never longer.
    ends_cleanly = "WAL" in sample.label and any(harm.kind == "cut" and (harm.at - 32) % 1048 == 0 for harm in harms)
    emptied = any(harm.kind == "cut" and harm.at == 0 for harm in harms)
    assert reported or not +lost or ends_cleanly or emptied, f"{(+lost).total()} messages are lost in silence"
    return "refused" if not rows else "salvaged" if reported else "altered unseen" if strangers else "whole"


def judge_tiff(path: Path, sample: Sample, harms: list[Harm]) -> str:
    try:
        photo = read_photo(path)
    except RestoreError:
        assert harms, "the undamaged file is refused"
        return "refused"
    assert photo.rgb.ndim == 3 and photo.rgb.shape[2] == 3 and photo.rgb.dtype in (np.uint8, np.uint16)
    if all(harm.kind == "cut" for harm in harms):
        whole = path.with_name("whole.tif")
        whole.write_bytes(sample.files[sample.name])
        assert np.array_equal(photo.rgb, read_photo(whole).rgb), "pixels are invented for a file that is cut off"
    if photo.rgb.size < 10**6:
        photo.upright()
        for suffix in (".tif", ".jpg", ".png"):
            with suppress(RestoreError):
                write_photo(photo, path.with_name(f"out{suffix}"))
    return "read"


@contextmanager
def capped_memory() -> Iterator[None]:
    """A damaged length that a reader believes must fail its case, not the machine."""
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (in_use + MEMORY_BYTES, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (soft, hard))


@capped_memory()
def fuzz(target: str, cases: Iterable[int]) -> tuple[Counter[str], list[str]]:
    """How the cases ended, and a description of each failure. The first few cases are the undamaged files."""

    def give_up(*_: object) -> None:
        raise SystemExit("it hangs")  # which no reader catches

    outcomes: Counter[str] = Counter()
    failures, originals = [], recording()
    previous = signal.signal(signal.SIGPROF, give_up)
    with TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        samples, folder = list(SAMPLES[target](Path(scratch))), Path(scratch, "case")
        for case in cases:
            chance, sample = random.Random(case), samples[case % len(samples)]
            files = dict(sample.files)
            name, harms = list(files)[-1], []
            for _ in range(0 if case < len(samples) else chance.choice([1, 1, 1, 2, 3])):
                if files[name]:
                    harms.append(Harm.choose(chance, len(files[name])))
                    files[name] = harms[-1].apply(files[name], chance)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            for name, data in files.items():
                (folder / name).write_bytes(data)
            signal.setitimer(signal.ITIMER_PROF, SECONDS_PER_CASE)
            try:
                path = folder / sample.name
                tiff = target == "tiff"
                outcomes[judge_tiff(path, sample, harms) if tiff else judge_bag(path, sample, harms, originals)] += 1
            except (Exception, SystemExit) as error:
                place = traceback.extract_tb(error.__traceback__)[-1]
                failures.append(f"case {case} ({sample.label}, {harms}): {error!r} in {place.name}:{place.lineno}")
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
    signal.signal(signal.SIGPROF, previous)
    return outcomes, failures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("target", choices=SAMPLES)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--cases", type=int)
    options = parser.parse_args()
    start = time.monotonic()
    cases = itertools.islice(itertools.count(options.first), options.cases)
    outcomes, failures = fuzz(
        options.target, itertools.takewhile(lambda _: time.monotonic() - start < options.seconds, cases)
    )
    print(*failures, sep="\n")
    print(
        f"{options.target}: {outcomes.total() + len(failures)} cases in {time.monotonic() - start:.0f} s "
        f"({time.process_time():.0f} s of CPU), {len(failures)} failed; {dict(outcomes)}"
    )
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
