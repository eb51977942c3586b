"""A seeded slice of benchmarks/fuzz_readers.py."""

import importlib.util
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def fuzzer():
    spec = importlib.util.spec_from_file_location(
        "fuzz_readers", Path(__file__).parents[2] / "benchmarks/fuzz_readers.py"
    )
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.mark.parametrize("target", ["mcap", "ros1", "sqlite", "tiff"])
def test_no_hang_no_traceback_no_invented_message_and_no_silent_loss(fuzzer, target):
    outcomes, failures = fuzzer.fuzz(target, range(400))
    assert failures == []
    assert outcomes["refused"] > 10 and outcomes["read" if target == "tiff" else "salvaged"] > 100


def test_the_fuzzer_notices_a_reader_that_hides_its_losses(fuzzer, monkeypatch):
    monkeypatch.setattr(fuzzer.Bag, "damage", lambda _: [])
    assert any("lost in silence" in failure for failure in fuzzer.fuzz("mcap", range(30))[1])


def test_a_topic_misspelt_in_a_ros1_index_keeps_the_name_that_its_checksummed_chunk_gives(fuzzer, tmp_path):
    packed = next(sample for sample in fuzzer.ros1_samples(tmp_path) if sample.label == "BZ2")
    (tmp_path / "in.bag").write_bytes(packed.files["in.bag"].replace(b"topic=/camera", b"topic=/c!mera", 1))
    assert fuzzer.copy_bag(tmp_path / "in.bag") == (fuzzer.recording(), True)


def test_a_reader_that_believes_a_huge_length_fails_its_case_and_not_the_machine(fuzzer, monkeypatch):
    monkeypatch.setattr(fuzzer, "read_photo", lambda path: bytearray(2 * fuzzer.MEMORY_BYTES))
    failures = fuzzer.fuzz("tiff", range(2))[1]
    assert failures and all("MemoryError" in failure for failure in failures)
