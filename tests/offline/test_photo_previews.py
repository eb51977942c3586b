"""No small copy of the raw picture survives in a result, and no RAW file's preview passes for its photo."""

import io
import struct

import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image

from uw_restore_tools.photos import jpeg_segments, previews

from .make_photos import SCENE, Tag, save

IPTC = b"8BIM\x04\x04\0\0\0\0\0\x09\x1c\x02\x19\0\x04reef\0"


def small_jpeg(quality=90):
    Image.fromarray(SCENE).save(encoded := io.BytesIO(), "JPEG", quality=quality)
    return encoded.getvalue()


def exif_with(thumbnail, order):
    """A maker's note that holds a preview too, and a second directory with the thumbnail."""
    note = b"MAKER\0" + thumbnail + b"lens 7"
    first = struct.pack(f"{order}HHHIII", 1, Tag.MakerNote, 7, len(note), 56, 26)
    second = struct.pack(f"{order}HHHIIHHIII", 2, 513, 4, 1, 56 + len(note), 514, 4, 1, len(thumbnail), 0)
    header = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, 8)
    return b"Exif\0\0" + header + first + second + note + thumbnail


@pytest.mark.parametrize("ending", ["jpg", "png", "webp"])
@pytest.mark.parametrize(("order", "quality"), [("<", 90), (">", 90), ("<", 1)])
def test_the_exif_thumbnail_shows_the_result_or_is_left_out(cli, tmp_path, order, quality, ending):
    thumbnail = small_jpeg(quality)
    cli("enhance", save(tmp_path / "in.jpg", exif=exif_with(thumbnail, order)), tmp_path / f"out.{ending}")
    with Image.open(tmp_path / f"out.{ending}") as result:
        block, pointers = result.info["exif"].removeprefix(b"Exif\0\0"), result.getexif().get_ifd(ExifTags.IFD.IFD1)
        assert thumbnail[-100:] not in block and block.index(b"lens 7") == 62 + len(thumbnail)
        assert bool(pointers) == (quality == 90)
        if pointers:
            shown = Image.open(io.BytesIO(block[pointers[513] :][: pointers[514]]))
            assert np.abs(np.asarray(shown, float) - np.asarray(result.resize(shown.size))).mean() < 8


@pytest.mark.parametrize(("grain", "is_kept"), [(1, True), (12, False)])
def test_a_thumbnail_that_fits_only_as_a_poor_copy_is_left_out(grain, is_kept):
    rgb = (128 + np.random.default_rng(0).normal(0, grain, (120, 160, 1)).repeat(3, 2)).astype(np.uint8)
    Image.fromarray(rgb).save(old := io.BytesIO(), "JPEG", quality=45)
    (exif := Image.Exif()).load(previews.exif_with_thumbnail(exif_with(old.getvalue(), "<"), rgb))
    assert bool(exif.get_ifd(ExifTags.IFD.IFD1)) == is_kept


def test_those_of_photoshop_xmp_and_makers_are_left_out(cli, tmp_path):
    thumbnail = small_jpeg()
    resources = b"8BIM\x04\x0c\0\0" + struct.pack(">I", len(thumbnail)) + thumbnail + bytes(len(thumbnail) % 2) + IPTC
    packet = b'<x xmlns:xmp="http://ns.adobe.com/xap/1.0/"><xmp:Thumbnails>RAWVIEW</xmp:Thumbnails><kept/></x>'
    segments = [(13, b"Photoshop 3.0\0" + resources), (2, thumbnail)]
    (tmp_path / "in.jpg").write_bytes(
        jpeg_segments.insert(save(tmp_path / "in.jpg", xmp=packet).read_bytes(), segments)
    )
    tags = [(34377, 1, len(resources), resources), (700, 1, len(packet), packet), (37724, 7, 7, b"RAWVIEW")]
    tifffile.imwrite(tmp_path / "in.tif", SCENE, extratags=tags)
    for ending in ("jpg", "tif"):
        said = cli("enhance", tmp_path / f"in.{ending}", tmp_path / f"out.{ending}")
        stored = (tmp_path / f"out.{ending}").read_bytes()
        assert thumbnail[-100:] not in stored and b"RAWVIEW" not in stored and IPTC in stored and b"<kept/>" in stored
        assert ("Photoshop layers" in said) == (ending == "tif")


def write_raw(path, kind):
    sensor, make = np.ones((600, 800), np.uint16), [(Tag.Make, "s", 0, "Maker")]
    with tifffile.TiffWriter(path) as file:
        file.write(SCENE, extratags=make, subifds=int(kind == "below"), metadata=None)
        if kind in ("below", "next"):
            file.write(sensor, photometric="cfa" if kind == "next" else "minisblack", metadata=None)
    if kind == "unmarked":
        path.write_bytes(path.read_bytes() + 2 * sensor.tobytes())
    return path


@pytest.mark.parametrize(
    ("name", "kind"), [*(("a.TIF", kind) for kind in ("below", "next", "unmarked")), ("a.3FR", "")]
)
def test_a_raw_file_is_refused_whatever_it_is_called(cli, tmp_path, name, kind):
    said = cli("enhance", write_raw(tmp_path / name, kind), tmp_path / "out.tif", status=1)
    assert ("RAW file" if kind else "neither a photo") in said
    assert not (tmp_path / "out.tif").exists()


def test_a_cameras_own_tiff_is_not(cli, tmp_path):
    cli("enhance", write_raw(tmp_path / "a.TIF", ""), tmp_path / "out.tif")
