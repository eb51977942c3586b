"""Photos to restore."""

import numpy as np
from PIL import ExifTags, Image

from uw_restore_core.media.reef import render_scene

SCENE = render_scene(97, 64)
DEEP_SCENE = SCENE.astype(np.uint16) * 256 + np.random.default_rng(0).integers(0, 256, SCENE.shape, np.uint16)
XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/">GimbalYaw 12.5</x:xmpmeta>'
Tag = ExifTags.Base


def save(path, samples=SCENE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(samples).save(path, **options)
    return path


def load(path):
    with Image.open(path) as image:
        return np.asarray(image)


def survey_exif(orientation=6):
    exif = Image.Exif()
    exif[Tag.Make], exif[Tag.Orientation] = "Nikon", orientation
    exif[ExifTags.IFD.Exif] = {Tag.FocalLength: 10.5, Tag.DateTimeOriginal: "2026:03:04 05:06:07"}
    exif[ExifTags.IFD.GPSInfo] = {1: "S", 2: (18.0, 17.0, 9.25)}
    return exif.tobytes()
