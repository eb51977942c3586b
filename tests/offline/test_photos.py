import json
import os
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms, ImageOps

from uw_restore_core import RestoreError
from uw_restore_core.media.reef import render_scene
from uw_restore_tools.footage import iter_frames
from uw_restore_tools.photos.reader import read_photo

from .make_photos import DEEP_SCENE, SCENE, XMP, Tag, load, save, survey_exif

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def assert_survey_metadata(path):
    with Image.open(path) as image:
        exif = image.getexif()
        assert (exif[Tag.Make], exif[Tag.Orientation]) == ("Nikon", 6)
        assert exif.get_ifd(ExifTags.IFD.Exif)[Tag.FocalLength] == 10.5
        assert exif.get_ifd(ExifTags.IFD.GPSInfo) == {1: "S", 2: (18, 17, 9.25)}


@pytest.mark.parametrize("suffix", [".png", ".tif", ".bmp", ".JPG", ".jpeg", ".WebP"])
def test_every_format_holds_the_restorers_result(cli, restorer, tmp_path, suffix):
    source = save(tmp_path / f"in{suffix}")
    cli("enhance", source, tmp_path / f"out{suffix}")
    expected, written = restorer(load(source)), load(tmp_path / f"out{suffix}")
    assert not np.array_equal(expected, load(source))
    if suffix in (".png", ".tif", ".bmp"):
        assert np.array_equal(written, expected)
    else:
        assert cv2.PSNR(written, expected) > max(28, cv2.PSNR(written, load(source)))


@pytest.mark.parametrize("source", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("target", ["jpg", "png", "tif", "webp"])
def test_exif_gps_orientation_xmp_and_profile_survive(cli, tmp_path, source, target):
    path = save(tmp_path / f"in.{source}", exif=survey_exif(), xmp=XMP, icc_profile=PROFILE)
    cli("enhance", path, tmp_path / f"out.{target}", "--strength", 0)
    assert_survey_metadata(tmp_path / f"out.{target}")
    with Image.open(tmp_path / f"out.{target}") as image:
        assert image.info["icc_profile"] == PROFILE
        assert source in ("png", "tif") or image.info["xmp"] == XMP
    assert cv2.PSNR(read_photo(tmp_path / f"out.{target}").rgb, SCENE) > 28


@pytest.mark.parametrize("suffix", ["jpg", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_compare_is_upright_with_the_original_on_the_left(cli, tmp_path, suffix, orientation):
    source = save(tmp_path / f"in.{suffix}", exif=survey_exif(orientation))
    cli("enhance", source, tmp_path / "out.png", "--compare")
    with source.open("rb") as file:
        shown = np.asarray(ImageOps.exif_transpose(Image.open(file)))
    left, right = np.hsplit(load(tmp_path / "out.png"), 2)
    assert np.array_equal(left, shown)
    assert not np.array_equal(right, shown)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_16_bits_stay_16_bits(cli, restorer, tmp_path, suffix, channels):
    stored = {1: DEEP_SCENE[..., 1], 3: DEEP_SCENE[..., ::-1], 4: DEEP_SCENE[..., [2, 1, 0, 1]]}[channels]
    cv2.imwrite(str(tmp_path / f"in.{suffix}"), stored)
    cli("enhance", tmp_path / f"in.{suffix}", tmp_path / f"out.{suffix}")
    written = cv2.imread(str(tmp_path / f"out.{suffix}"), cv2.IMREAD_UNCHANGED)
    assert (written.dtype, written.shape) == (np.uint16, stored.shape)
    assert len(np.unique(written)) > 1000
    if channels > 1:
        assert np.array_equal(written[..., 2::-1], restorer(DEEP_SCENE))
        assert np.array_equal(written[..., 3:], stored[..., 3:])


def test_16_bit_colour_keeps_its_gps_through_png_and_tiff(cli, tmp_path):
    png = cv2.imencode(".png", DEEP_SCENE[..., ::-1])[1].tobytes()
    chunk = b"eXIf" + survey_exif().removeprefix(b"Exif\0\0")
    framed = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    (tmp_path / "0.png").write_bytes(png[:33] + framed + png[33:])
    for source, target in [("0.png", "1.tif"), ("1.tif", "2.tif"), ("2.tif", "3.png")]:
        cli("enhance", tmp_path / source, tmp_path / target, "--strength", 0)
        assert_survey_metadata(tmp_path / target)
    assert np.array_equal(cv2.imread(str(tmp_path / "3.png"), cv2.IMREAD_UNCHANGED)[..., ::-1], DEEP_SCENE)


def test_a_big_endian_geotiff_keeps_its_position(cli, restorer, tmp_path):
    tifffile = pytest.importorskip("tifffile")
    tie_points = (0.0, 0.0, 0.0, 512345.25, 7978123.5, 0.0)
    tifffile.imwrite(
        tmp_path / "in.tif", DEEP_SCENE, byteorder=">", tile=(32, 32), extratags=[(33922, "d", 6, tie_points)]
    )
    cli("enhance", tmp_path / "in.tif", tmp_path / "out.tif")
    with tifffile.TiffFile(tmp_path / "out.tif") as written:
        assert written.pages[0].tags[33922].value == tie_points
        assert np.array_equal(written.asarray(), restorer(DEEP_SCENE))


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("L", "jpg"), ("L", "png"), ("L", "tif"), ("L", "bmp"), ("LA", "png"), ("LA", "tif")]
    + [("RGBA", suffix) for suffix in ("png", "tif", "webp")],
)
def test_grey_and_alpha_are_kept(cli, tmp_path, mode, suffix):
    image = Image.fromarray(np.dstack([SCENE, SCENE[..., 2]])).convert(mode)
    image.save(tmp_path / f"in.{suffix}")
    cli("enhance", tmp_path / f"in.{suffix}", tmp_path / f"out.{suffix}")
    with Image.open(tmp_path / f"out.{suffix}") as written:
        assert written.mode == mode
        assert "A" not in mode or np.array_equal(written.getchannel("A"), SCENE[..., 2])


@pytest.mark.parametrize(("mode", "suffix"), [("P", "png"), ("CMYK", "jpg"), ("CMYK", "tif")])
def test_other_colour_models_become_rgb(cli, tmp_path, mode, suffix):
    Image.fromarray(SCENE).convert(mode).save(tmp_path / f"in.{suffix}")
    cli("enhance", tmp_path / f"in.{suffix}", tmp_path / "out.png", "--strength", 0)
    with Image.open(tmp_path / f"in.{suffix}") as source:
        assert np.array_equal(load(tmp_path / "out.png"), source.convert("RGB"))


def test_what_a_format_cannot_hold_is_said(cli, tmp_path):
    cv2.imwrite(str(tmp_path / "in.png"), DEEP_SCENE[..., [2, 1, 0, 1]])
    assert "transparency or 16-bit depth" in cli("enhance", tmp_path / "in.png", tmp_path / "out.jpg")


def test_folders_are_mirrored_whatever_their_names(cli, fingerprint, tmp_path):
    names = ["A.JPG", "día 2/礁 [red].Png", "día 2/deep/:smile:.tiff", os.fsdecode(b"caf\xe9.jpg")]
    for name in names:
        save(tmp_path / "in" / name)
    (tmp_path / "in" / "._A.JPG").write_bytes(b"resource fork")
    (tmp_path / "in" / "log.csv").write_text("depth")
    (tmp_path / "in" / "día 2" / "loop").symlink_to(tmp_path / "in")
    before = fingerprint(tmp_path / "in")
    text = cli("enhance", tmp_path / "in", tmp_path / "out")
    assert set(fingerprint(tmp_path / "out")) == set(names)
    assert fingerprint(tmp_path / "in") == before
    assert "4 restored" in text and "ignoring 1 files" in text


def test_bad_files_do_not_stop_the_rest_and_a_rerun_does_only_those(cli, tmp_path):
    whole = save(tmp_path / "in" / "z.jpg").read_bytes()
    bad = {"[bold]cut.jpg": whole[:-300], "empty.png": b"", os.fsdecode(b"t\xe9xt.tif"): b"hello"}
    for name, contents in bad.items():
        (tmp_path / "in" / name).write_bytes(contents)
    text = cli("enhance", tmp_path / "in", tmp_path / "out", status=1)
    assert "1 restored, 3 failed" in text and "[bold]cut.jpg: The picture cannot be read" in text
    assert os.listdir(tmp_path / "out") == ["z.jpg"]

    for name in bad:
        save(tmp_path / "in" / name)
    done_earlier = save(tmp_path / "out" / "z.jpg", SCENE[:9]).read_bytes()
    assert "3 restored, 1 skipped" in cli("enhance", tmp_path / "in", tmp_path / "out")
    assert (tmp_path / "out" / "z.jpg").read_bytes() == done_earlier
    assert "4 restored" in cli("enhance", tmp_path / "in", tmp_path / "out", "--overwrite")


def test_an_output_folder_inside_the_input_is_not_restored_again(cli, tmp_path):
    save(tmp_path / "a.png")
    cli("enhance", tmp_path, tmp_path / "restored")
    assert "0 restored, 1 skipped" in cli("enhance", tmp_path, tmp_path / "restored")


def test_many_inputs_go_into_one_folder(cli, fingerprint, tmp_path):
    inputs = [save(tmp_path / "x.png"), save(tmp_path / "port/1.png").parent, save(tmp_path / "stbd/1.png").parent]
    cli("enhance", *inputs, tmp_path / "out")
    assert set(fingerprint(tmp_path / "out")) == {"x.png", "port/1.png", "stbd/1.png"}


@pytest.mark.parametrize(
    ("arguments", "wording"),
    [
        ("a/1.png a/1.png --overwrite", "would change an input"),
        ("a/1.png a --overwrite", "would change an input"),
        ("a link --overwrite", "also an input"),
        ("a/1.png b/1.png", "--overwrite"),
        ("a/1.png a/2.png b/1.png --overwrite", "End with an output folder"),
        ("a/1.png b/1.png out", "would both become"),
        ("a/1.png out.gif", "cannot be saved as"),
        ("missing.png out.png", "does not exist"),
        ("empty out", "no photo or video"),
        ("a out --lock b/1.png", ".json"),
    ],
)
def test_refusals_change_nothing(cli, fingerprint, tmp_path, monkeypatch, arguments, wording):
    monkeypatch.chdir(tmp_path)
    for name in ("a/1.png", "a/2.png", "b/1.png"):
        save(tmp_path / name)
    (tmp_path / "link").symlink_to("a")
    (tmp_path / "empty").mkdir()
    before = fingerprint(tmp_path)
    assert wording in cli("enhance", *arguments.split(), status=1)
    assert fingerprint(tmp_path) == before


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [10_001, 60_000])
def test_a_huge_photo_is_refused_from_its_header(cli, tmp_path, side):
    stored = bytearray(save(tmp_path / "in.bmp").read_bytes())
    stored[18:26] = struct.pack("<ii", side, side)
    (tmp_path / "in.bmp").write_bytes(stored)
    assert "100 megapixels" in cli("enhance", tmp_path / "in.bmp", tmp_path / "out.png", status=1)


def test_a_tiff_whose_directory_points_at_nonsense_is_one_failure(cli, tmp_path):
    stored = bytearray(save(tmp_path / "in.tif").read_bytes())
    link = 10 + 12 * int.from_bytes(stored[8:10], "little")
    stored[link : link + 4] = struct.pack("<I", len(stored))
    (tmp_path / "in.tif").write_bytes(stored + bytes(6))
    assert "1 failed" in cli("enhance", tmp_path / "in.tif", tmp_path / "out.tif", status=1)


def test_further_pages_are_not_dropped_silently(cli, tmp_path):
    save(tmp_path / "in.tif", save_all=True, append_images=[Image.fromarray(SCENE)])
    assert "2 pictures" in cli("enhance", tmp_path / "in.tif", tmp_path / "out.tif", status=1)


def test_a_lock_gives_one_colour_the_same_result_in_every_photo_and_run(cli, tmp_path):
    def with_patch(name, seed, gain):
        scene = (render_scene(96, 64, seed) * np.array(gain)).astype(np.uint8)
        scene[:8, :8] = (60, 120, 130)
        save(tmp_path / name, scene)

    with_patch("day1/a.png", 1, (1, 1, 1))
    with_patch("day1/b.png", 2, (0.5, 0.9, 0.4))
    with_patch("day2/c.png", 3, (0.9, 0.4, 0.9))
    lock = tmp_path / "survey.json"
    cli("enhance", tmp_path / "day1", tmp_path / "free")
    cli("enhance", tmp_path / "day1", tmp_path / "locked", "--lock", lock)
    lock.write_text(lock.read_text().replace("\n", "\r\n"), encoding="utf-8-sig")
    cli("enhance", tmp_path / "day2", tmp_path / "locked", "--lock", lock)
    colours = {name: {tuple(load(path)[4, 4]) for path in (tmp_path / name).iterdir()} for name in ("free", "locked")}
    assert len(colours["free"]) == 2
    assert len(colours["locked"]) == 1 and colours["locked"] != {(60, 120, 130)}


@pytest.mark.parametrize(
    ("contents", "wording"),
    [({"format_version": 99}, "Upgrade"), ({"format_version": 1, "matrix": [[1]]}, "3 rows"), ([], "not a locked")],
)
def test_a_wrong_lock_file_is_refused(cli, tmp_path, contents, wording):
    (tmp_path / "lock.json").write_text(json.dumps(contents))
    source = save(tmp_path / "in.png")
    assert wording in cli("enhance", source, tmp_path / "out.png", "--lock", tmp_path / "lock.json", status=1)


def test_footage_of_a_folder_is_8_bit_and_passes_over_bad_files(tmp_path):
    (tmp_path / "0.jpg").write_bytes(b"")
    with pytest.raises(RestoreError, match="no frame"):
        list(iter_frames(tmp_path))
    cv2.imwrite(str(tmp_path / "10.png"), SCENE[..., ::-1].astype(np.uint16) * 257)
    save(tmp_path / "2.png", exif=survey_exif(6))
    turned, deep = iter_frames(tmp_path)
    assert np.array_equal(turned, np.rot90(SCENE, -1))
    assert deep.dtype == np.uint8 and np.array_equal(deep, SCENE)


@pytest.mark.parametrize("name", ["IMG_1.JPG", "IMG_1.tif"])
def test_another_cards_photo_of_the_same_name_is_neither_skipped_nor_replaced(cli, fingerprint, tmp_path, name):
    for day in (1, 2):
        exif = Image.Exif()
        exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: f"2024:06:0{day} 09:00:00"}
        save(tmp_path / f"day{day}" / name, exif=exif.tobytes())
    cli("enhance", tmp_path / "day1", tmp_path / "out")
    before = fingerprint(tmp_path)
    assert "1 skipped" in cli("enhance", tmp_path / "day1", tmp_path / "out")
    assert "another time" in cli("enhance", tmp_path / "day2", tmp_path / "out", status=1)
    assert "another time" in cli("enhance", tmp_path / "day1", tmp_path / "day2", "--overwrite", status=1)
    assert fingerprint(tmp_path) == before


def test_a_new_lock_is_refused_over_results_made_without_it(cli, tmp_path):
    command = ["enhance", save(tmp_path / "in/a.png").parent, tmp_path / "out"]
    cli(*command)
    command += ["--lock", tmp_path / "survey.json"]
    assert "made without" in cli(*command, status=1)
    assert not (tmp_path / "survey.json").exists()
    assert "1 restored" in cli(*command, "--overwrite")
    assert "1 skipped" in cli(*command)


def test_a_dated_output_is_a_folder(cli, tmp_path):
    cli("enhance", save(tmp_path / "a.png"), tmp_path / "dive_2024.06.01")
    assert (tmp_path / "dive_2024.06.01/a.png").is_file()
