"""The files beside a mosaic that place it on the map, and that its result needs too."""

import os
import re
from collections.abc import Collection
from pathlib import Path

import numpy as np

from uw_restore_core.atomic import atomic_path
from uw_restore_core.errors import RestoreError

WORLD, PROJECTION, AUX, MASK = "world file", ".prj", ".aux.xml", ".msk"
Sidecars = dict[str, bytes]

_LARGEST = 2**28
# A GIS stretches a picture by these, and they are the raw one's.
_STATISTICS = re.compile(r'<(Item|MDI) (?:name|key)="STATISTICS_[^<]*</\1>|<Histograms>.*?</Histograms>', re.DOTALL)


def read_sidecars(photo: Path) -> Sidecars:
    found = {}
    for kind, paths in _names(photo).items():
        if path := next(filter(os.path.isfile, paths), None):  # Path.is_file raises if the name would be too long.
            if path.stat().st_size > _LARGEST:
                raise RestoreError(f"{path.name}, beside it, is too large for a {kind}. Move it away.")
            found[kind] = path.read_bytes()
    return found


def write_sidecars(sidecars: Sidecars, photo: Path, may_replace: bool) -> None:
    for kind, contents in sidecars.items():
        if kind == AUX:
            contents = without_statistics(contents.decode("latin-1")).encode("latin-1")
        path = _names(photo)[kind][0]
        # Beside its source, under the same stem, a result shares these two with it.
        if kind in (WORLD, PROJECTION) and path.exists() and _is_shared(path, photo):
            if path.read_bytes() != contents:
                raise RestoreError(f"{path} belongs to another picture. Name another output.")
            continue
        if not may_replace and path.exists() and path.read_bytes() != contents:
            raise RestoreError(f"{path} exists already. Move it away, or pass --overwrite to replace it.")
        with atomic_path(path) as temporary:
            temporary.write_bytes(contents)


def strays(photo: Path, written: Collection[str]) -> list[Path]:
    """Those that a GIS would apply to a result, though they did not come with it. They may be the user's own work."""
    paths = [path for kind, listed in _names(photo).items() if kind not in written for path in listed]
    paths.append(photo.with_name(f"{photo.name}.ovr"))
    return [path for path in paths if os.path.isfile(path) and not _is_shared(path, photo)]


def without_statistics(xml: str) -> str:
    return _STATISTICS.sub("", xml)


def scaled(sidecars: Sidecars, scale: tuple[float, float]) -> Sidecars:
    """For other pixels that cover the same ground."""

    def transform(found: re.Match[bytes]) -> bytes:
        rows = np.array(found[0].split(b","), float).reshape(2, 3) / (1, *scale)
        return b", ".join(b"%.17g" % each for each in rows.ravel())

    def control_point(found: re.Match[bytes]) -> bytes:
        return b'%s="%.17g"' % (found[1], float(found[2]) * scale[found[1] == b"Line"])

    result = dict(sidecars)
    try:
        if WORLD in result:
            across, down, centre = np.array(result[WORLD].decode("utf-8-sig").split()[:6], float).reshape(3, 2)
            steps = np.array([across / scale[0], down / scale[1]])
            numbers = [*steps.ravel(), *(centre + (steps.sum(axis=0) - across - down) / 2)]
            result[WORLD] = b"".join(b"%.17g\n" % each for each in numbers)
        if AUX in result:
            result[AUX] = re.sub(rb"(?<=<GeoTransform>)[^<]*", transform, result[AUX])
            result[AUX] = re.sub(rb'\b(Pixel|Line)="([^"]*)"', control_point, result[AUX])
    except ValueError:
        raise RestoreError("Its world file or .aux.xml is damaged. Mend it, or leave out --max-height.") from None
    return result


def _names(photo: Path) -> dict[str, list[Path]]:
    """As GDAL looks for them, the usual one first."""
    ending = photo.suffix.lower()
    worlds = [f"{ending[:2]}{ending[-1]}w", f"{ending}w", ".wld"] if ending else [".wld"]
    endings = {WORLD: worlds, PROJECTION: [PROJECTION], AUX: [AUX], MASK: [MASK]}
    stems = {kind: photo.name if kind in (AUX, MASK) else photo.stem for kind in endings}
    return {
        kind: [photo.with_name(stems[kind] + case(each)) for case in (str.lower, str.upper) for each in listed]
        for kind, listed in endings.items()
    }


def _is_shared(sidecar: Path, photo: Path) -> bool:
    from uw_restore_tools.files.kinds import PHOTO_FORMATS

    endings = {case(each) for each in PHOTO_FORMATS for case in (str.lower, str.upper)}
    others = (other for each in endings if (other := photo.with_suffix(each)).exists())
    others = (other for other in others if not (photo.exists() and other.samefile(photo)))
    return any(sidecar in paths for other in others for paths in _names(other).values())
