"""Photos that look alike give results that look alike, however each names its colour space."""

import io
import struct

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageCms, PngImagePlugin

from uw_restore_tools.photos.formats import heif
from uw_restore_tools.photos.reader import read_photo

from .make_photos import SCENE, Tag

SMOOTH = cv2.GaussianBlur(SCENE, (0, 0), 2)
D65, D50 = (0.3127, 0.329), (0.3457, 0.3585)
ADOBE, P3 = (0.64, 0.33, 0.21, 0.71, 0.15, 0.06), (0.68, 0.32, 0.265, 0.69, 0.15, 0.06)
REC_709, PROPHOTO = (0.64, 0.33, 0.3, 0.6, 0.15, 0.06), (0.7347, 0.2653, 0.1596, 0.8404, 0.0366, 0.0001)


def to_xyz(primaries):
    columns = np.array([[x / y, 1, (1 - x - y) / y] for x, y in np.reshape(primaries, (3, 2))]).T
    return columns * np.linalg.solve(columns, [D65[0] / D65[1], 1, (1 - sum(D65)) / D65[1]])


def coded(primaries, gamma=None):
    """The scene in a space whose white is D65, by arithmetic and with no profile. No gamma means sRGB's curve."""
    levels = SMOOTH / 255
    linear = np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
    linear = (linear @ np.linalg.solve(to_xyz(primaries), to_xyz(REC_709)).T).clip(0, 1)
    curved = (
        linear ** (1 / gamma)
        if gamma
        else np.where(linear < 0.00313, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    )
    return Image.fromarray(np.rint(255 * curved).astype(np.uint8))


def profile(white, primaries, gamma):
    triples = [value for x, y in np.reshape(primaries, (3, 2)) for value in (x, y, 1)]
    return imagecodecs.cms_profile("rgb", whitepoint=(*white, 1), primaries=triples, gamma=gamma)


def as_shown(path):
    with Image.open(path) as image:
        rgb, stored = image.convert("RGB"), image.info.get("icc_profile")
    return np.asarray(
        ImageCms.profileToProfile(rgb, io.BytesIO(stored), ImageCms.createProfile("sRGB")) if stored else rgb
    )


def exif(camera, primaries=None):
    tags = Image.Exif()
    tags.update({ExifTags.IFD.Exif: camera} | ({Tag.PrimaryChromaticities: primaries} if primaries else {}))
    return {"exif": tags.tobytes(), "quality": 100, "subsampling": 0}


def chunks(**contents):
    extras = PngImagePlugin.PngInfo()
    for name, data in contents.items():
        extras.add(name.encode(), data)
    return {"pnginfo": extras}


CHRM = struct.pack(">8I", *(round(1e5 * each) for each in (*D65, *ADOBE)))
MARKS = {
    "profile.png": (ADOBE, 1.8, {"icc_profile": profile(D65, ADOBE, 1.8)}),
    "interoperability.jpg": (ADOBE, 2.2, exif({Tag.ColorSpace: 65535, ExifTags.IFD.Interop: {1: "R03"}})),
    "colour-space-2.jpg": (ADOBE, 2.2, exif({Tag.ColorSpace: 2})),
    "primaries.jpg": (P3, 1.8, exif({Tag.ColorSpace: 65535, Tag.Gamma: 1.8}, P3)),
    "primaries.tif": (ADOBE, 2.2, {"tiffinfo": {Tag.PrimaryChromaticities: ADOBE}}),
    "chromaticities.png": (ADOBE, 1.8, chunks(cHRM=CHRM, gAMA=struct.pack(">I", 55556))),
    "gamma.png": (REC_709, 1.5, chunks(gAMA=struct.pack(">I", 66667))),
    "code-points.png": (P3, None, chunks(cICP=bytes([12, 13, 0, 1]))),
    "code-points.heic": (
        P3,
        None,
        {"quality": -1, "chroma": 444, "color_primaries": 12, "transfer_characteristics": 13},
    ),
}


@pytest.mark.parametrize("ending", ["tif", "png", "bmp"])
@pytest.mark.parametrize("name", MARKS)
def test_each_way_of_naming_a_space(cli, restorer, tmp_path, name, ending):
    primaries, gamma, options = MARKS[name]
    heif()
    coded(primaries, gamma).save(tmp_path / name, **options)
    said = cli("enhance", tmp_path / name, tmp_path / f"out.{ending}")
    expected = restorer(SMOOTH)
    assert cv2.absdiff(as_shown(tmp_path / f"out.{ending}"), expected).mean() < 2.5 and "profile" not in said
    assert cv2.absdiff(read_photo(tmp_path / f"out.{ending}").rgb, expected).mean() < 2.5
    assert cv2.absdiff(restorer(np.asarray(coded(primaries, gamma))), expected).mean() > 2.5


@pytest.mark.parametrize("gamma", [1.8, 1.0])
def test_16_bit_prophoto_keeps_its_profile_and_its_precision(cli, restorer, tmp_path, gamma):
    wide, srgb, dim = profile(D50, PROPHOTO, gamma), imagecodecs.cms_profile("srgb"), SMOOTH.astype(np.uint16) * 120
    exact = {"colorspace": "rgb", "outcolorspace": "rgb", "intent": 1, "flags": imagecodecs.CMS.FLAGS.NOOPTIMIZE}
    tifffile.imwrite(
        tmp_path / "in.tif",
        imagecodecs.cms_transform(dim, srgb, wide, **exact),
        extratags=[(34675, 7, len(wide), wide)],
    )
    cli("enhance", tmp_path / "in.tif", tmp_path / "out.tif")
    assert wide in (tmp_path / "out.tif").read_bytes()
    result = imagecodecs.cms_transform(tifffile.imread(tmp_path / "out.tif"), wide, srgb, **exact)
    assert cv2.absdiff(result, restorer(dim)).mean() < 0.2 * 257


def test_what_is_passed_through_keeps_colours_that_srgb_lacks(cli, tmp_path):
    vivid = SMOOTH.copy()
    vivid[:20] = (0, 255, 30)
    Image.fromarray(vivid).save(tmp_path / "in.png", icc_profile=profile(D50, PROPHOTO, 1.8))
    cli("enhance", tmp_path / "in.png", tmp_path / "out.png", "--strength", 0)
    assert np.array_equal(Image.open(tmp_path / "out.png"), vivid)


def test_a_grey_profile_is_heeded_and_kept(cli, tmp_path):
    grey, linear = (
        cv2.cvtColor(SMOOTH, cv2.COLOR_RGB2GRAY),
        imagecodecs.cms_profile("gray", whitepoint=(*D50, 1), gamma=1.0),
    )
    Image.fromarray(np.rint(255 * ((grey / 255 + 0.055) / 1.055) ** 2.4).astype(np.uint8)).save(
        tmp_path / "a.png", icc_profile=linear
    )
    Image.fromarray(grey).save(tmp_path / "b.png")
    for name in "ab":
        cli("enhance", tmp_path / f"{name}.png", tmp_path / f"{name}.tif")
    first, second = (read_photo(tmp_path / f"{name}.tif") for name in "ab")
    assert first.metadata["icc_profile"] == linear and cv2.absdiff(first.rgb, second.rgb).mean() < 2


def test_the_usual_marks_of_srgb_change_nothing_and_a_damaged_profile_is_named(cli, restorer, tmp_path):
    usual = chunks(
        cHRM=struct.pack(">8I", *(round(1e5 * each) for each in (*D65, *REC_709))), gAMA=struct.pack(">I", 45455)
    )
    for name, options in (("usual", usual), ("damaged", {"icc_profile": b"junk" * 50})):
        Image.fromarray(SCENE).save(tmp_path / f"{name}.png", **options)
        said = cli("enhance", tmp_path / f"{name}.png", tmp_path / f"{name}.tif")
        assert np.array_equal(as_shown(tmp_path / f"{name}.tif"), restorer(SCENE))
        assert ("colour profile" in said) == (name == "damaged")
