import numpy as np
import pytest
from PIL import ExifTags, Image

from uw_restore_core import Restorer
from uw_restore_core.media.reef import render_scene
from uw_restore_tools.locks.survey import survey_lock
from uw_restore_tools.locks.turning import lock_for, turn_note, turned
from uw_restore_tools.photos.reader import read_photo

LAMP = np.linspace(0.3, 1, 96)[:, None] * np.linspace(0.6, 1, 64)[:, None, None]
FILMED = [(np.roll(render_scene(96, 64), 8 * step, axis=0) * LAMP).astype(np.uint8) for step in range(8)]


@pytest.mark.parametrize("orientations", [[3], [6], [8], [5], [1, 3, 6]], ids=str)
def test_a_lock_from_upright_stills_lies_as_the_sensor_did(tmp_path, orientations):
    restorer, paths = Restorer("retinex", "onnxruntime", clarity=1), []
    for number, frame in enumerate(FILMED):
        orientation, exif = orientations[number % len(orientations)], Image.Exif()
        exif[ExifTags.Base.ImageDescription] = f"Frame {number}{turn_note(orientation)}"
        paths.append(tmp_path / f"{number}.png")
        Image.fromarray(turned(frame, orientation)).save(paths[-1], exif=exif)
    lock = survey_lock(tmp_path / "lock.json", paths, restorer)
    assert np.abs(lock.flat_field[0] - restorer.fit_lock(FILMED).flat_field[0]).max() < 0.02

    still = read_photo(paths[0])
    from_video = turned(restorer.apply_lock(FILMED[0], lock), orientations[0])
    assert np.abs(restorer.apply_lock(still.rgb, lock_for(still, lock)).astype(int) - from_video).max() <= 1
