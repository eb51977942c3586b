"""The models know sRGB alone. A photo in another space is restored in sRGB, and stored in its own space again."""

import functools
import itertools
import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from uw_restore_core.frames import Array

# The x and y of white, red, green and blue.
Chromaticities = tuple[float, ...]
_D65 = (0.3127, 0.329)
_SRGB = (*_D65, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
_ADOBE_RGB = (*_D65, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06)
_DISPLAY_P3 = (*_D65, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06)
_ADOBE_GAMMA = 563 / 256
# By the numbers of ITU-T H.273, which HEIF, AVIF and PNG use. Viewers show video's curves as they do sRGB's.
_PRIMARIES = {
    5: (*_D65, 0.64, 0.33, 0.29, 0.6, 0.15, 0.06),
    9: (*_D65, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, *_DISPLAY_P3[2:]),
    12: _DISPLAY_P3,
    **dict.fromkeys((6, 7), (*_D65, 0.63, 0.34, 0.31, 0.595, 0.155, 0.07)),
}
_GAMMAS = {4: 2.2, 5: 2.8, 8: 1.0, 17: 2.6}
HDR_CURVES = (16, 18)

_RELATIVE_COLORIMETRIC = 1
_PIXELS_AT_ONCE = 2**22
_PROBE = np.array([list(itertools.product(range(0, 256, 17), repeat=3))], np.uint8)
_GREY_PROBE = np.arange(0, 256, 5, dtype=np.uint8)[None, :, None].repeat(3, axis=2)


def from_code_points(primaries: int, curve: int, grey: bool) -> bytes | None:
    return None if curve in HDR_CURVES else _profile(_PRIMARIES.get(primaries, _SRGB), _GAMMAS.get(curve), grey)


def from_png_chunks(chunks: Mapping[bytes, bytes], grey: bool) -> bytes | None:
    """Of a PNG that has neither a profile nor code points."""
    if b"sRGB" in chunks:
        return None
    points = tuple(each / 1e5 for each in struct.unpack(">8I", chunks[b"cHRM"])) if b"cHRM" in chunks else _SRGB
    gamma = 1e5 / (int.from_bytes(chunks.get(b"gAMA", b""), "big") or 45455)
    # Programs write 2.2 with sRGB's primaries to mean sRGB.
    return _profile(points, None if abs(gamma - 2.2) < 0.05 and _is_near(points, _SRGB) else gamma, grey)


def from_exif(exif: Image.Exif) -> bytes | None:
    """Cameras mark Adobe RGB in one of three ways, and embed no profile."""
    tag, camera, interoperability = ExifTags.Base, exif.get_ifd(ExifTags.IFD.Exif), {}
    if camera.get(tag.ColorSpace) == 1:
        return None
    if ExifTags.IFD.Interop in camera:
        interoperability = exif.get_ifd(ExifTags.IFD.Interop)
    if camera.get(tag.ColorSpace) == 2 or interoperability.get(1) == "R03":
        return _profile(_ADOBE_RGB, _ADOBE_GAMMA, False)
    with suppress(KeyError, TypeError):
        points = tuple(map(float, (*exif.get(tag.WhitePoint, _D65), *exif[tag.PrimaryChromaticities])))
        if len(points) == len(_SRGB) and not _is_near(points, _SRGB):
            return _profile(points, float(camera.get(tag.Gamma, _ADOBE_GAMMA)), False)
    return None


def to_srgb(rgb: Array, profile: bytes) -> Array:
    return _converted(rgb, profile, srgb_profile())


def from_srgb(rgb: Array, profile: bytes) -> Array:
    return _converted(rgb, srgb_profile(), profile)


@functools.lru_cache(maxsize=16)
def is_srgb(profile: bytes) -> bool:
    """Raises ``RuntimeError`` if the profile cannot be read."""
    probe = _probe(profile)
    return bool(np.abs(to_srgb(probe, profile).astype(int) - probe).max() <= 1)


@functools.lru_cache(maxsize=16)
def holds_srgb(profile: bytes) -> bool:
    """A scanner's or a camera's own profile may lead one way only, and a screen's may lack some colours."""
    probe = _probe(profile) * np.uint16(257)
    with suppress(RuntimeError):
        return bool(np.abs(to_srgb(from_srgb(probe, profile), profile).astype(int) - probe).mean() < 257)
    return False


def is_for_grey(profile: bytes) -> bool:
    return profile[16:20] == b"GRAY"


@functools.cache
def srgb_profile() -> bytes:
    return _undated(_cms().cms_profile("srgb"))


def _converted(rgb: Array, source: bytes, target: bytes) -> Array:
    """Grey is given and returned as three equal channels."""
    cms = _cms()
    kinds = ["gray" if is_for_grey(each) else "rgb" for each in (source, target)]
    # The coarse table that it would build for 16 bits is many levels off where red is near 0, as it is under water.
    flags = cms.CMS.FLAGS.NOOPTIMIZE if rgb.dtype == np.uint16 else 0
    options = {"colorspace": kinds[0], "outcolorspace": kinds[1], "intent": _RELATIVE_COLORIMETRIC, "flags": flags}
    converted, rows = np.empty_like(rgb), max(_PIXELS_AT_ONCE // rgb.shape[1], 1)
    for top in range(0, len(rgb), rows):
        part = np.ascontiguousarray(rgb[top : top + rows, :, 0] if kinds[0] == "gray" else rgb[top : top + rows])
        part = cms.cms_transform(part, source, target, planar=False, **options)
        converted[top : top + rows] = part.reshape(-1, rgb.shape[1], 1 if kinds[1] == "gray" else 3)
    return converted


@functools.lru_cache(maxsize=16)
def _profile(points: Chromaticities, gamma: float | None, grey: bool) -> bytes | None:
    """Without a gamma it has sRGB's curve. None for sRGB itself, and for numbers that describe no colours."""
    if gamma is None and (grey or _is_near(points, _SRGB)):
        return None
    if not all(0 < y < 1 for y in points[1::2]) or not 0.2 < (gamma or 1) < 5:
        return None
    levels = np.linspace(0, 1, 1024, dtype=np.float32)
    curve = np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4).astype(np.float32)
    options: dict[str, Any] = {"transferfunction": curve} if gamma is None else {"gamma": gamma}
    white, *primaries = ((x, y, 1.0) for x, y in zip(points[::2], points[1::2], strict=True))
    options |= {} if grey else {"primaries": sum(primaries, ())}
    return _undated(_cms().cms_profile("gray" if grey else "rgb", whitepoint=white, **options))


def _undated(profile: bytes) -> bytes:
    """With a fixed day in place of the present moment, so that the same photo gives the same file."""
    return profile[:24] + struct.pack(">6H", 2000, 1, 1, 0, 0, 0) + profile[36:]


def _is_near(points: Sequence[float], others: Sequence[float]) -> bool:
    return bool(np.allclose(points, others, atol=0.002))


def _probe(profile: bytes) -> Array:
    return _GREY_PROBE if is_for_grey(profile) else _PROBE


def _cms() -> Any:
    """Loaded on first use: most photos have no profile."""
    import imagecodecs

    return imagecodecs
