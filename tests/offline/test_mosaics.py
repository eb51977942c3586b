"""What a mosaic marks as not the scene steers nothing and stays marked, and the result lies where the mosaic does."""

import json
import shutil
import subprocess

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from uw_restore_core.media.reef import render_scene
from uw_restore_tools.photos import surround
from uw_restore_tools.photos.reader import read_photo

SCENE = render_scene(192, 128).clip(1, 254)
INSIDE = (
    cv2.fillPoly(np.zeros((128, 192), np.uint8), [np.array([[70, 9], [180, 20], [120, 60], [170, 120], [40, 110]])], 1)
    > 0
)
ALPHA = INSIDE * np.uint8(255)
PLACE = [(33550, "d", 3, (0.01, 0.01, 0)), (33922, "d", 6, (0, 0, 0, 500_000, 8_000_000, 0))]
PLACE += [(34735, "H", 16, (1, 1, 0, 3, 1024, 0, 1, 1, 1025, 0, 1, 1, 3072, 0, 1, 32755))]
needs_gdal = pytest.mark.skipif(not shutil.which("gdalinfo"), reason="GDAL is missing: apt install gdal-bin")


def write_mosaic(path, mark, fill, scene=SCENE):
    rgb = np.where(INSIDE[..., None], scene, scene.dtype.type(fill))
    tags = [(42113, "s", 0, str(fill))] * (mark == "nodata")
    tags += [
        (42112, "s", 0, f'<GDALMetadata><Item name="NODATA_VALUES">{fill} {fill} {fill}</Item></GDALMetadata>')
    ] * (mark == "colour")
    with tifffile.TiffWriter(path) as file:
        samples, extra = (np.dstack([rgb, ALPHA]), ["unassalpha"]) if mark == "alpha" else (rgb, None)
        file.write(samples, photometric="rgb", extrasamples=extra, extratags=PLACE + tags, metadata=None)
        if mark == "mask":
            file.write(INSIDE, subfiletype=4, photometric="mask", metadata=None)
    if mark == "msk":
        path.with_name(f"{path.name}.msk").write_bytes(surround.mask_file(~INSIDE))
    if mark == "aux":
        bands = (
            f'<PAMRasterBand band="{band}"><NoDataValue>{fill:E}</NoDataValue></PAMRasterBand>' for band in (1, 2, 3)
        )
        path.with_name(f"{path.name}.aux.xml").write_text(f"<PAMDataset>{''.join(bands)}</PAMDataset>")
    return path


def gdal(*words):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, check=True)
    assert not done.stderr
    return done.stdout


def place_and_mask(path):
    facts = json.loads(gdal("gdalinfo", "-json", path))
    gdal("gdal_translate", "-q", "-b", "mask", "-mask", "none", "-a_nodata", "none", path, path.with_name("seen.tif"))
    place = np.array([facts["cornerCoordinates"][corner] for corner in ("upperLeft", "lowerRight")])
    return (
        place.round(4).tolist(),
        facts["coordinateSystem"]["wkt"],
        tifffile.imread(path.with_name("seen.tif")) > 0,
        facts,
    )


@pytest.mark.parametrize("mark", ["alpha", "nodata", "colour", "mask", "msk", "aux"])
def test_the_surround_steers_nothing_and_stays_marked(cli, tmp_path, mark):
    (tmp_path / "in").mkdir()
    for fill in (0, 255):
        write_mosaic(tmp_path / f"in/{fill}.tif", mark, fill)
    cli("enhance", tmp_path / "in", tmp_path / "out", "--clarity", 0.5)
    black, white = (read_photo(tmp_path / f"out/{fill}.tif") for fill in (0, 255))
    assert cv2.absdiff(black.rgb, white.rgb)[INSIDE].max() <= 1 < 10 < cv2.absdiff(white.rgb, SCENE)[INSIDE].mean()
    assert np.array_equal(black.hidden(), ~INSIDE) and np.array_equal(white.hidden(), ~INSIDE)
    assert (white.rgb[~INSIDE] == 255).all() and not black.rgb[~INSIDE].any()
    assert len([each for each in (tmp_path / "out").iterdir() if each.suffix != ".xml"]) == 2


def test_nor_does_it_steer_a_lock_or_the_depth_that_is_assumed(cli, tmp_path):
    for fill in (0, 65535):
        source = write_mosaic(tmp_path / f"{fill}.tif", "nodata", fill, SCENE.astype(np.uint16) * 16)
        assert "12 bits" in cli("enhance", source, tmp_path / f"out{fill}.tif", "--lock", tmp_path / f"{fill}.json")
        result = tifffile.imread(tmp_path / f"out{fill}.tif")
        assert np.array_equal((result == fill).any(axis=2), ~INSIDE) and (result[~INSIDE] == fill).all()
    assert len({str(json.loads((tmp_path / f"{fill}.json").read_text())["matrix"]) for fill in (0, 65535)}) == 1


@pytest.mark.parametrize("ending", ["png", "webp", "jpg"])
def test_another_format_keeps_the_mark_and_misses_the_place_aloud(cli, tmp_path, ending):
    said = cli("enhance", write_mosaic(tmp_path / "in.tif", "nodata", 0), tmp_path / f"out.{ending}")
    assert np.array_equal(read_photo(tmp_path / f"out.{ending}").hidden(), ~INSIDE) and "place on the map" in said


@pytest.mark.parametrize("seed", range(8))
def test_filling_takes_nothing_from_what_is_hidden(seed):
    dice = np.random.default_rng(seed)
    width, height = dice.integers(1, 1300, 2)
    hidden = (
        cv2.resize(dice.random((6, 6)), (width, height)) > dice.uniform(0.3, 0.8)
        if seed % 2
        else dice.random((height, width)) > 0.1
    )
    hidden[0, 0] = False
    rgb = np.where(hidden[..., None], 255, dice.integers(0, 200, (height, width, 3))).astype(np.uint8)
    scene = surround.filled(rgb, hidden)
    assert scene.max() < 200 and np.array_equal(scene[~hidden], rgb[~hidden])


@needs_gdal
@pytest.mark.parametrize(
    ("name", "mark", "options"),
    [
        ("in.tif", "alpha", "-of COG -co BLOCKSIZE=128"),
        ("in.tif", "nodata", "-stats -co TILED=YES -co BLOCKXSIZE=16 -co BLOCKYSIZE=16 -co SPARSE_OK=YES"),
        ("in.tif", "mask", "-of COG -co BLOCKSIZE=128 -co COMPRESS=JPEG"),
        ("in.tif", "mask", "--config GDAL_TIFF_INTERNAL_MASK NO"),
        ("in.tif", "nodata", "-co PROFILE=BASELINE -co TFW=YES"),
        ("in.png", "alpha", "-co WORLDFILE=YES"),
        ("in.jpg", "mask", "-co INTERNAL_MASK=NO"),
    ],
)
def test_gdal_opens_the_result_in_the_same_place_with_the_same_mask(cli, tmp_path, name, mark, options):
    source, result, small = (tmp_path / name.replace("in", stem) for stem in ("in", "out", "small"))
    gdal("gdal_translate", "-q", *options.split(), write_mosaic(tmp_path / "plain.tif", mark, 0), source)
    cli("enhance", source, result, "--clarity", 1)
    cli("enhance", source, small, "--max-height", 64)
    before, after, smaller = map(place_and_mask, (source, result, small))
    assert before[:2] == after[:2] == smaller[:2] and before[0][0] == [500_000, 8_000_000]
    assert np.array_equal(before[2], INSIDE) and np.array_equal(after[2], INSIDE)
    assert np.mean(smaller[2] != INSIDE[1::2, 1::2]) < 0.02
    assert "STATISTICS" not in str(after[3]) and before[3]["bands"][0].get("overviews") == after[3]["bands"][0].get(
        "overviews"
    )
    if "COG" in options:
        gdal("gdal_translate", "-q", "-ovr", 0, "-of", "PNG", result, tmp_path / "overview.png")
        overview, whole = np.asarray(Image.open(tmp_path / "overview.png"))[..., :3], read_photo(result).rgb
        assert np.array_equal(overview, whole[::2, ::2])


def test_a_world_file_that_a_result_shares_with_its_source_is_never_changed(cli, tmp_path):
    source, world = write_mosaic(tmp_path / "site.tif", "alpha", 0), b"1\r\n0\r\n0\r\n-1\r\n5\r\n7\r\n"
    (tmp_path / "site.tfw").write_bytes(world)
    assert "belongs to another picture" in cli("enhance", source, tmp_path / "site.tiff", "--max-height", 64, status=1)
    cli("enhance", source, tmp_path / "site.png")
    assert (tmp_path / "site.tfw").read_bytes() == (tmp_path / "site.pgw").read_bytes() == world


def test_a_world_file_that_waits_under_the_results_name_is_replaced_only_when_asked(cli, tmp_path):
    source, world = write_mosaic(tmp_path / "site.tif", "alpha", 0), b"1\n0\n0\n-1\n5\n7\n"
    (tmp_path / "site.tfw").write_bytes(world)
    (tmp_path / "out.tfw").write_bytes(b"the user's own")
    assert "out.tfw exists already" in cli("enhance", source, tmp_path / "out.tif", status=1)
    assert (tmp_path / "out.tfw").read_bytes() == b"the user's own" and not (tmp_path / "out.tif").exists()
    cli("enhance", source, tmp_path / "out.tif", "--overwrite")
    assert (tmp_path / "out.tfw").read_bytes() == world


@pytest.mark.parametrize("name", ["out.jgw", "out.wld", "out.prj", "out.jpg.aux.xml", "out.jpg.msk", "out.jpg.ovr"])
def test_a_sidecar_that_the_source_does_not_have_is_named_and_kept(cli, tmp_path, name):
    source, output = tmp_path / "site.png", tmp_path / "out.jpg"
    Image.fromarray(SCENE).save(source)
    assert "GIS" not in cli("enhance", source, output)
    (tmp_path / name).write_bytes(b"from an earlier run")
    assert f"a GIS will apply {name}" in cli("enhance", source, output, "--overwrite")
    assert (tmp_path / name).read_bytes() == b"from an earlier run"


def test_sidecars_that_came_with_the_result_or_are_another_pictures_are_not_named(cli, tmp_path):
    source = write_mosaic(tmp_path / "site.tif", "aux", 0)
    (tmp_path / "site.tfw").write_bytes(b"1\n0\n0\n-1\n5\n7\n")
    Image.fromarray(SCENE).save(tmp_path / "out.png")
    (tmp_path / "out.prj").write_bytes(b"that of out.png")
    assert "GIS" not in cli("enhance", source, tmp_path / "out.jpg")
    assert all((tmp_path / name).exists() for name in ("out.jgw", "out.jpg.aux.xml", "out.jpg.msk"))


def test_a_name_that_leaves_no_room_for_a_sidecars_is_restored(cli, tmp_path):
    source, output = (tmp_path / f"{letter * 251}.png" for letter in "ab")
    Image.fromarray(SCENE).save(source)
    cli("enhance", source, output)
    assert read_photo(output).rgb.shape == SCENE.shape
