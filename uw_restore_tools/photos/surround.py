"""What a mosaic marks as not the scene. GDAL's rules say which mark counts."""

import io
import re
from collections.abc import Mapping
from contextlib import suppress

import cv2
import numpy as np

from uw_restore_core.frames import Array, check_size

NODATA_TAG, METADATA_TAG = 42113, 42112
MASK_PAGE = 4  # in a TIFF's NewSubfileType

Colour = tuple[int, int, int]

_MOST_CELLS = 512  # along a side
_MASK_FLAGS = "".join(f'<Item name="INTERNAL_MASK_FLAGS_{band}">2</Item>' for band in (1, 2, 3))


def nodata_colour(tags: Mapping[int, object], aux_xml: bytes, white: int) -> Colour | None:
    """From an .aux.xml, which overrides the file's own tags. A value that no sample can have marks nothing."""
    aux, metadata = aux_xml.decode(errors="replace"), str(tags.get(METADATA_TAG, ""))
    for_all_bands = re.search(r'"NODATA_VALUES"[^>]*>([^<]*)<', aux + metadata)
    words = for_all_bands[1].split() if for_all_bands else re.findall(r"<NoDataValue[^>]*>([^<]*)<", aux)
    with suppress(ValueError):
        values = [float(each) for each in words or [str(tags.get(NODATA_TAG, "")).strip("\0")]]
        red, green, blue = values[:3] if len(values) >= 3 else values[:1] * 3
        if all(0 <= each <= white and each.is_integer() for each in (red, green, blue)):
            return int(red), int(green), int(blue)
    return None


def read_mask(stored: bytes, shape: tuple[int, ...], is_sidecar: bool) -> Array:
    """True where a TIFF's mask page, or a .msk file, marks the outside."""
    import tifffile

    try:
        with tifffile.TiffFile(io.BytesIO(stored)) as file:
            pages = (each.aspage() for each in file.pages)
            page = next((each for each in pages if is_sidecar or each.subfiletype == MASK_PAGE), None)
            if page is None or (page.imagelength, page.imagewidth) != shape[:2] or page.samplesperpixel > 4:
                raise ValueError("its mask is not of its size")
            check_size(*page.chunks[:2])
            planes = page.asarray(maxworkers=1).reshape(page.shaped)
    except tifffile.TiffFileError as error:
        raise ValueError(f"its mask is damaged: {error}") from error
    return np.logical_not(planes.any(axis=(0, 1, 4)))


def mask_file(outside: Array) -> bytes:
    """A .msk, for a format that can hold no mark itself."""
    import tifffile

    tags, file = [(METADATA_TAG, "s", 0, f"<GDALMetadata>{_MASK_FLAGS}</GDALMetadata>")], io.BytesIO()
    tifffile.imwrite(file, ~outside * np.uint8(255), compression="zlib", metadata=None, extratags=tags)  # type: ignore[arg-type]
    return file.getvalue()


def with_nodata(samples: Array, outside: Array, nodata: Colour) -> Array:
    """GDAL masks each band apart, so no sample of the scene is left with the value that means none."""
    marked, white = np.atleast_3d(samples).copy(), np.iinfo(samples.dtype).max
    for band, value in enumerate(nodata[: marked.shape[2]]):
        plane = marked[..., band]
        plane[plane == value] = value - 1 if value == white else value + 1
        plane[outside] = value
    return marked.reshape(samples.shape)


def filled(rgb: Array, hidden: Array) -> Array:
    """With the scene mirrored into what is hidden, block by block, so that its colours and noise are all there is."""
    height, width = hidden.shape
    side = -(-max(height, width) // _MOST_CELLS)
    padded = np.pad(hidden, [(0, -height % side), (0, -width % side)], constant_values=True)
    gaps = padded.reshape(len(padded) // side, side, -1, side).max(axis=(1, 3))
    scene = rgb.copy()
    if gaps.all():  # The scene is in specks.
        scene[hidden] = cv2.mean(rgb, (~hidden).view(np.uint8))[:3]
        return scene
    rows, columns = np.divmod(_mirror_sources(gaps), gaps.shape[1])
    across = np.arange(width)
    for y in np.flatnonzero(hidden.any(axis=1)):
        x = across[hidden[y]]
        cell = y // side, x // side
        scene[y, x] = rgb[rows[cell] * side + y % side, columns[cell] * side + x % side]
    return scene


def _mirror_sources(gaps: Array) -> Array:
    """For each cell, the index of a whole one. A narrow strip is mirrored again and again."""
    sources, gaps = np.arange(gaps.size).reshape(gaps.shape), gaps.copy()
    cells, last = np.indices(gaps.shape), np.array(gaps.shape)[:, None, None] - 1
    while gaps.any():
        _, labels = cv2.distanceTransformWithLabels(gaps.view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)
        nearest = np.argwhere(~gaps)[labels.astype(np.intp) - 1].transpose(2, 0, 1)
        mirrored = tuple(np.clip(2 * nearest - cells - np.sign(nearest - cells), 0, last))
        reached = gaps & ~gaps[mirrored]
        sources[reached], gaps = sources[mirrored][reached], gaps & ~reached
    return sources
