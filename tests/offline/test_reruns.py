"""Each result says what it was made from, and that decides what a second command may skip or replace."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from uw_restore_core import Lock, Restorer, __version__
from uw_restore_core.backends.model import model_path
from uw_restore_tools.batches.origin import MARK, file_digest, read_origin
from uw_restore_tools.batches.settings import picture_settings

from .make_bags import ROS1, cut, dive, originals, parsed, storage_file, write_ros1, write_ros2, write_split
from .make_photos import SCENE, load, save
from .make_videos import decode, make_video

MEDIA = ["a.jpg", "a.png", "a.tif", "a.webp", "a.bmp", "a.mp4", "a.mov", "a.mkv"]
BAGS = ["folder", "a.mcap", "a.db3", "a.bag"]


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make_media(path, shift=0):
    path.parent.mkdir(exist_ok=True)
    scene = np.roll(SCENE[:, :96], shift, 1)
    return save(path, scene) if path.name in MEDIA[:5] else make_video(path, [scene] * 2, [0, 40])


def make_bag(path, part=slice(None), frames=4):
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".bag":
        return write_ros1(path, dive(frames, ROS1)[part])
    folder = write_ros2(path.with_suffix(""), dive(frames)[part], "sqlite3" if path.suffix == ".db3" else "mcap")
    if path.suffix:
        storage_file(folder).rename(path)
        shutil.rmtree(folder)
    return path


def as_the_first_release_wrote_it(result):
    path = result / "metadata.yaml" if result.is_dir() else result
    path.write_bytes(path.read_bytes().replace(MARK.encode(), b"x" * len(MARK)))
    assert read_origin(result) is None


@pytest.mark.parametrize("name", MEDIA)
def test_media_is_skipped_only_if_it_is_truly_done(cli, fingerprint, tmp_path, name):
    make_media(Path("card", name)), make_media(Path("other", name), shift=9)
    cli("enhance", "card", "out")
    shutil.copytree("card", "moved", copy_function=shutil.copyfile)
    before = fingerprint(tmp_path)
    assert "1 skipped" in cli("enhance", "moved", "out")
    assert "made from another" in cli("enhance", "other", "out", status=1)
    assert "another --strength" in cli("enhance", "card", "out", "--strength", 0.5, status=1)
    assert fingerprint(tmp_path) == before
    assert "1 restored" in cli("enhance", "other", "out", "--overwrite", "--strength", 0.5)
    assert "1 skipped" in cli("enhance", "other", "out", "--strength", 0.5)


@pytest.mark.parametrize("name", MEDIA)
def test_swapped_arguments_never_replace_the_originals(cli, fingerprint, tmp_path, name):
    make_media(Path("photos", name))
    cli("enhance", "photos", "once")
    cli("enhance", "once", "twice")
    shutil.copytree("photos", "backup")
    before = fingerprint(tmp_path)
    for source, target in [
        ("once", "photos"),
        ("twice", "photos"),
        ("twice", "once"),
        (f"once/{name}", f"backup/{name}"),
    ]:
        assert "never replaced" in cli("enhance", source, target, "--overwrite", status=1)
    assert fingerprint(tmp_path) == before


def test_an_original_that_was_edited_since_is_still_known(cli):
    cli("enhance", make_media(Path("photos/a.png")), "out.png")
    make_media(Path("photos/a.png"), shift=1)
    assert "never replaced" in cli("enhance", "out.png", "photos/a.png", "--overwrite", status=1)
    cli("enhance", "out.png", make_media(Path("other/a.png"), shift=2), "--overwrite")


@pytest.mark.parametrize("name", BAGS)
def test_swapped_arguments_never_replace_the_original_bag(cli, fingerprint, tmp_path, name):
    source, result = make_bag(Path("in", name)), Path("out", name)
    cli("bag", source, result, "--replace")
    before = fingerprint(tmp_path)
    assert "never replaced" in cli("bag", result, source, "--replace", "--overwrite", status=1)
    if result.is_dir():
        text = cli("bag", storage_file(result), storage_file(source), "--replace", "--overwrite", status=1)
        assert "never replaced" in text
    assert fingerprint(tmp_path) == before
    cli("bag", source, result, "--overwrite")
    assert "/cam/restored/image" in parsed(result)


@pytest.mark.parametrize("take", [os.symlink, os.link, shutil.copyfile])
@pytest.mark.parametrize("split", ["dive_0.mcap", "dive_1.mcap"])
def test_one_split_never_replaces_the_whole_bag(cli, fingerprint, tmp_path, take, split):
    write_split(tmp_path / "dive", "mcap", 2)
    Path("pick").mkdir()
    take(tmp_path / "dive" / split, Path("pick", split))
    before = fingerprint(tmp_path)
    cli("bag", "pick", "dive", "--overwrite", status=1)
    assert fingerprint(tmp_path) == before


def test_a_database_with_a_log_beside_it_is_not_replaced(cli):
    make_bag(Path("in/a.db3")), make_bag(Path("out/a.db3"))
    Path("out/a.db3-wal").write_bytes(b"the newest messages")
    assert "journal beside it" in cli("bag", "in/a.db3", "out/a.db3", "--overwrite", status=1)


@pytest.mark.parametrize("suffix", ["png", "webp", "jpg", "tif"])
def test_overwrite_spares_a_photo_from_another_time(cli, fingerprint, tmp_path, suffix):
    for day in (1, 2):
        exif = Image.Exif()
        exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: f"2024:06:0{day} 09:00:00"}
        save(Path(f"day{day}/a.{suffix}"), exif=exif.tobytes())
    before = fingerprint(tmp_path)
    assert "another time" in cli("enhance", "day1", "day2", "--overwrite", status=1)
    assert fingerprint(tmp_path) == before


@pytest.mark.parametrize("name", BAGS)
def test_a_bag_that_has_finished_copying_is_restored_again(cli, name):
    source, other = make_bag(Path("in", name), frames=12), make_bag(Path("in/b"))
    file = storage_file(source) if source.is_dir() else source
    whole = file.read_bytes()
    cut(file, 0.6)
    for _ in range(2):
        assert "1 salvaged" in cli("bag", source, other, "out", status=3)
    file.write_bytes(whole)
    assert "1 restored, 1 skipped" in cli("bag", source, other, "out")
    assert len(originals(Path("out", name))) == 36
    assert "2 skipped" in cli("bag", source, other, "out")


def test_a_split_that_arrives_later_or_goes_missing_from_the_result_is_noticed(cli, tmp_path):
    inputs = [write_split(tmp_path / "dive", "mcap", 3), make_bag(Path("in/b"))]
    Path("dive/dive_2.mcap").rename("later")
    cli("bag", *inputs, "out")
    Path("later").rename("dive/dive_2.mcap")
    for _ in range(2):
        assert "1 restored, 1 skipped" in cli("bag", *inputs, "out")
        assert originals(Path("out/dive")) == dive(3)
        Path("out/dive/dive_1.mcap").unlink()


@pytest.mark.parametrize("recorded", [True, False], ids=["with a record", "from the first release"])
@pytest.mark.parametrize("name", BAGS)
def test_another_days_bags_of_the_same_names_are_not_skipped(cli, fingerprint, tmp_path, name, recorded):
    days = [[make_bag(Path(f"day{day}", each), slice(3 * day, None)) for each in (name, "b")] for day in (0, 1)]
    cli("bag", *days[0], "out")
    for result in [] if recorded else Path("out").iterdir():
        as_the_first_release_wrote_it(result)
    before = fingerprint(tmp_path)
    assert "2 skipped" in cli("bag", *days[0], "out")
    assert "another time" in cli("bag", *days[1], "out", status=1)
    assert fingerprint(tmp_path) == before


@pytest.mark.parametrize("option", ["--replace", "--topic=/cam/image_raw", "--smoothing=1", "--clarity=0.5"])
def test_bags_made_with_other_settings_are_not_skipped(cli, option):
    inputs = [make_bag(Path("in", name), frames=1) for name in ("a", "b")]
    cli("bag", *inputs, "out")
    assert f"another {option.split('=')[0]}" in cli("bag", *inputs, "out", option, status=1)


def test_the_first_releases_results_are_skipped_and_an_empty_file_is_not(cli):
    for name in ("a.jpg", "a.bmp"):
        make_media(Path("in", name))
    cli("enhance", "in", "out")
    as_the_first_release_wrote_it(Path("out/a.jpg"))
    Path("out/a.bmp").write_bytes(b"")
    text = cli("enhance", "in", "out", "--strength", 0.5)
    assert "1 restored, 1 skipped" in text and "1 outputs do not say what they were made from" in text


def test_version_1_of_the_record_is_read_and_a_later_one_is_refused(cli):
    """The line is as version 1 wrote it, and must never be changed."""
    Path("in").mkdir(), Path("out").mkdir()
    Path("in/a.bmp").write_bytes(b"a picture")
    line = (
        b'uw_restore origin {"format_version": 1, "name": "a.bmp", "size": 9, "digest": "155e6a0739509b9e", "o'
        b'pening": "ca978112ca1bbdca", "ancestors": ["155e6a0739509b9e", "92b2fa5802895831", "4f49f914d99645e3'
        b'"], "settings": {"lock": "84842bbeb0278c46", "mask": null, "compare": false}, "salvaged": false}'
    )
    Path("out/a.bmp").write_bytes(line)
    Path("lock.json").write_text('{"format_version": 1, "matrix": [[2, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0]]}')
    text = cli("enhance", "in", "out", "--lock", "lock.json")
    assert "1 skipped" in text and "do not say" not in text
    Path("out/a.bmp").write_bytes(line.replace(b'version": 1', b'version": 99'))
    assert "later uw_restore" in cli("enhance", "in", "out", status=1)


def test_a_lock_counts_by_its_contents(cli):
    make_media(Path("in/a.png")), make_media(Path("in/a.mp4"))
    cli("enhance", "in", "free")
    cli("enhance", "in", "locked", "--lock", "survey.json")
    assert "another --lock" in cli("enhance", "in", "free", "--lock", "survey.json", status=1)
    assert "another --lock" in cli("enhance", "in", "locked", status=1)
    Path("copy.json").write_text(Path("survey.json").read_text().replace(", ", ",\r\n"), "utf-8-sig")
    assert "2 skipped" in cli("enhance", "in", "locked", "--lock", "copy.json", "--strength", 0.2)
    cli("enhance", "in", "weak", "--lock", "weak.json", "--strength", 0.5)
    assert "another --lock" in cli("enhance", "in", "locked", "--lock", "weak.json", status=1)


def mask_with_black(rows, name="mask.png", size=(64, 96)):
    levels = np.full(size, 255, np.uint8)
    levels[:rows] = 0
    return save(Path(name), levels)


@pytest.mark.parametrize("lock", [[], ["--lock", "survey.json"]])
def test_a_mask_and_clarity_reach_the_photos_and_count_by_their_contents(cli, lock):
    source = make_media(Path("in/a.png"))
    options = ["--mask", mask_with_black(16), "--clarity", 1, *lock]
    cli("enhance", "in", "out", *options)
    cli("enhance", "in", "plain", "--mask", "mask.png")
    raw, clear, plain = (load(path) for path in (source, Path("out/a.png"), Path("plain/a.png")))
    assert np.array_equal(clear[:16], raw[:16]) and not np.array_equal(clear[16:], raw[16:])
    assert not np.array_equal(clear, plain)
    assert not lock or "flat_field" in Path("survey.json").read_text()
    assert "1 skipped" in cli("enhance", "in", "out", *options, "--mask", mask_with_black(16, "same.png"))
    mask_with_black(8)
    assert "another --mask" in cli("enhance", "in", "out", *options, status=1)


def test_a_new_lock_is_fitted_to_videos_where_there_are_no_photos(cli):
    source = make_media(Path("in/a.mp4"))
    cli("enhance", "in", "out", "--lock", "site.json")
    raw, restored = (decode(path)[0][0] for path in (source, "out/a.mp4"))
    expected = Restorer("retinex", "onnxruntime").apply_lock(raw, Lock.read("site.json"))
    assert np.abs(restored.astype(int) - expected).mean() < np.abs(raw.astype(int) - expected).mean() / 3


def test_under_a_lock_a_bad_input_still_fails_alone(cli):
    make_bag(Path("in/a"), frames=1), Path("in/notes.txt").write_text("Dive 7")
    assert "1 restored, 1 failed" in cli("bag", "in/a", "in/notes.txt", "out", "--lock", "site.json", status=1)


def test_a_mask_and_clarity_reach_a_bag(cli):
    source, mask = make_bag(Path("in/a"), frames=1), mask_with_black(12, size=(48, 64))
    cli("bag", source, "masked", "--mask", mask)
    cli("bag", source, "clear", "--mask", mask, "--clarity", 1)
    raw = parsed(source)["/cam/image_raw"][0].data.reshape(48, -1)
    masked, clear = (parsed(Path(name))["/cam/restored/image"][0].data.reshape(48, -1) for name in ("masked", "clear"))
    assert np.array_equal(masked[:12], raw[:12]) and np.array_equal(clear[:12], raw[:12])
    assert not np.array_equal(masked, raw) and not np.array_equal(masked, clear)


def test_a_photo_that_the_mask_does_not_fit_fails_alone(cli):
    make_media(Path("in/a.png")), save(Path("in/0.png"), SCENE[:, :30])
    assert "1 restored, 1 failed" in cli("enhance", "in", "out", "--mask", mask_with_black(16), status=1)


@pytest.mark.parametrize("name", ["folder", "a.mcap"])
def test_an_output_that_is_a_link_lands_where_the_link_points(cli, tmp_path, name):
    Path("disk/folder").mkdir(parents=True)
    Path(name).symlink_to(tmp_path / "disk" / name)
    for options in ([], ["--overwrite"]):
        cli("bag", Path("in/a") if options else make_bag(Path("in/a")), name, *options)
        assert Path(name).is_symlink() and originals(Path("disk", name)) == dive()


@pytest.mark.parametrize("place", ["current folder", "mount point"])
def test_an_output_folder_that_cannot_be_moved_is_filled_where_it_is(cli, tmp_path, monkeypatch, place):
    source, out, rename = make_bag(tmp_path / "in/a"), tmp_path / "out", Path.rename
    (out / "lost+found").mkdir(parents=True)
    inode = out.stat().st_ino

    def rename_within_one_mount(path, target):
        if path == out or (out in path.parents) != (out in target.parents):
            raise OSError("Invalid cross-device link")
        return rename(path, target)

    if place == "mount point":
        monkeypatch.setattr(Path, "rename", rename_within_one_mount)
    else:
        monkeypatch.chdir(out)
    for options in ([], ["--overwrite"]):
        cli("bag", source, out if place == "mount point" else ".", *options)
        assert sorted(os.listdir(out)) == ["lost+found", "metadata.yaml", "out_0.mcap"]
        assert originals(out) == dive() and out.stat().st_ino == inode


def test_a_record_names_the_model_and_the_release_but_no_folder(cli):
    cli("enhance", make_media(Path("in/a.png")), "a.png")
    origin = read_origin(Path("a.png"))
    assert (origin.settings["model_name"], origin.package_version) == ("retinex", __version__)
    own = shutil.copy(model_path("retinex"), "in/own.onnx")
    assert picture_settings(Restorer(own, "onnxruntime"), None)["model_name"] == "own.onnx"


def test_a_setting_that_a_record_lacks_had_its_default(cli):
    make_media(Path("in/a.bmp"))
    cli("enhance", "in", "out")
    picture, record = Path("out/a.bmp").read_bytes().split(MARK.encode())
    record = json.loads(record)
    record["settings"] = {key: record["settings"][key] for key in ("model", "strength", "mask", "compare")}
    Path("out/a.bmp").write_bytes(picture + (MARK + json.dumps(record)).encode())
    assert "1 skipped" in cli("enhance", "in", "out")
    assert "another --clarity" in cli("enhance", "in", "out", "--clarity", 0.5, status=1)


def test_a_record_carries_the_terms_of_the_model_or_of_the_lock(cli):
    cli("enhance", make_media(Path("in/a.png")), "free.png")
    cli("enhance", "in/a.png", "locked.png", "--lock", "new.json")
    Path("old.json").write_text('{"format_version": 1, "matrix": [[2, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0]]}')
    cli("enhance", "in/a.png", "old.png", "--lock", "old.json")
    free, locked, old = (read_origin(Path(f"{name}.png")).settings for name in ("free", "locked", "old"))
    assert free["model_terms"] == locked["lock_terms"] == "non-commercial" and locked["lock_model"] == "retinex"
    assert (old["lock_model"], old["lock_terms"]) == ("", "unknown") and "model_terms" not in old


@pytest.mark.parametrize(
    ("made_with", "step"),
    [
        ({"model": file_digest(model_path("open")), "model_name": "open"}, "pass --model open."),
        ({"model": "0" * 16, "model_name": "open"}, "from uw_restore_core/models/open.onnx in the release"),
        ({"model": "0" * 16, "model_name": "ours.onnx"}, "give --model the ours.onnx"),
        ({"strength": 0.0, "borders": False}, "pass --strength 0.0, and pass --no-borders."),
    ],
)
def test_a_half_finished_survey_is_refused_with_the_step_that_finishes_it(cli, made_with, step):
    make_media(Path("in/a.bmp"))
    cli("enhance", "in", "out")
    picture, record = Path("out/a.bmp").read_bytes().split(MARK.encode())
    record = json.loads(record)
    record["settings"] |= made_with
    Path("out/a.bmp").write_bytes(picture + (MARK + json.dumps(record)).encode())
    text = cli("enhance", "in", "out", status=1)
    assert step in text and "To redo it all" in text


def test_naming_other_folders_makes_no_result_twice(cli, fingerprint):
    make_media(Path("day1/a.png")), make_media(Path("day2/a.png"), shift=9), make_media(Path("day2/a.bmp"))
    cli("enhance", "day1", "out")
    assert "2 restored, 1 skipped" in cli("enhance", "day1", "day2", "out")
    assert "3 restored" in cli("enhance", "day1", "day2", "out", "--overwrite")
    assert set(fingerprint(Path("out"))) == {"a.png", "day2/a.png", "day2/a.bmp"}
    assert "2 skipped" in cli("enhance", "day2", "out")


def spoil(path, how):
    """As a copy that broke off leaves it: short, or at its full length and ending in zeros."""
    stored = path.read_bytes()
    path.write_bytes(stored[: len(stored) * 2 // 3].ljust(len(stored) * (how == "zeros"), b"\0"))


@pytest.mark.parametrize(
    ("name", "how"), [*((name, "short") for name in MEDIA), ("a.jpg", "zeros"), ("a.png", "zeros")]
)
def test_a_cut_off_result_is_made_again_or_refused(cli, fingerprint, tmp_path, name, how):
    make_media(Path("in", name))
    cli("enhance", "in", "out")
    whole = fingerprint(tmp_path)
    spoil(Path("out", name), how)
    if read_origin(Path("out", name)):
        assert "1 restored" in cli("enhance", "in", "out") and fingerprint(tmp_path) == whole
    else:
        before = fingerprint(tmp_path)
        assert "cut off or damaged" in cli("enhance", "in", "out", status=1) and fingerprint(tmp_path) == before


@pytest.mark.parametrize("name", MEDIA)
def test_a_whole_result_without_a_record_is_still_done(cli, name):
    make_media(Path("in", name))
    cli("enhance", "in", "out")
    if name == "a.png":
        save(Path("out/a.png"))  # Its record has a checksum.
    as_the_first_release_wrote_it(Path("out", name))
    assert "1 skipped" in cli("enhance", "in", "out")


@pytest.mark.parametrize("how", ["short", "zeros"])
@pytest.mark.parametrize("name", BAGS)
def test_a_cut_off_bag_is_made_again(cli, name, how):
    inputs, result = [make_bag(Path("in", name), frames=12), make_bag(Path("in/b"), frames=1)], Path("out", name)
    cli("bag", *inputs, "out")
    spoil(storage_file(result) if result.is_dir() else result, how)
    assert "1 restored, 1 skipped" in cli("bag", *inputs, "out")
    assert len(originals(result)) == 36


@pytest.mark.parametrize(
    ("command", "source", "target"),
    [
        ("enhance", "a.png", "b.png"),
        ("enhance", "a.mp4", "b.mp4"),
        *(("bag", "a", name) for name in ("b", "b.mcap", "b.mp4")),
    ],
)
def test_an_output_that_appears_during_a_run_is_never_replaced(cli, monkeypatch, command, source, target):
    source = (make_media if command == "enhance" else make_bag)(Path("in", source))
    theirs = Path("b/metadata.yaml" if target == "b" else target)

    def write_theirs_meanwhile(_):
        theirs.parent.mkdir(exist_ok=True)
        theirs.write_text("another run's")

    monkeypatch.setattr("uw_restore_core.atomic.sync", write_theirs_meanwhile)
    assert "written by something else" in cli(command, source, target, status=1)
    assert theirs.read_text() == "another run's" and sorted(os.listdir()) == [target, "in"]


def test_our_own_results_are_inputs_only_when_they_are_all_that_was_named(cli, fingerprint):
    make_media(Path("dive/a.jpg")), make_media(Path("dive/a.mp4"))
    cli("enhance", "dive", "dive/first")
    cli("enhance", "dive/a.jpg", "dive/beside.png")
    assert "ignoring 3 results" in cli("enhance", "dive", "second")
    assert "Ignoring 3 results" in cli("enhance", *Path("dive").iterdir(), "third")
    assert set(fingerprint(Path("second"))) == set(fingerprint(Path("third"))) == {"a.jpg", "a.mp4"}
    assert "2 restored" in cli("enhance", "dive/first", "again")
    cli("bag", make_bag(Path("bags/a")), "bags/a_restored", "--replace")
    cli("bag", *Path("bags").iterdir(), "out")
    assert os.listdir("out") == ["a"]
