"""Fit locks to frames from all over a survey."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from uw_restore_core.backends.model import Model
from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array
from uw_restore_core.lock import Lock
from uw_restore_core.look import Look
from uw_restore_core.picture.chain import Chain
from uw_restore_core.picture.correction import Correction
from uw_restore_core.picture.fitting import LampField, MatrixFit
from uw_restore_core.planes import Pixels, check_pixels

_SCENERY = (
    "The frames share scenery, such as water above a reef, so the lock's flat field evens out only a round fall-off of "
    "the light. For a whole one, use more frames, from a camera that looks down."
)


def lock_of(model: Model, matrix: Array, flat_field: Array | None = None) -> Lock:
    """Without the model's folder, which is nobody's business where the lock is sent."""
    return Lock(matrix, flat_field, Path(model.name).name, model.terms)


def fit_locks(chains: Sequence[Chain], frames: Sequence[Iterable[Pixels]], look: Look) -> list[Lock]:
    """One matrix for all the cameras and, with any clarity, a flat field for each that has frames."""
    fit, fields = MatrixFit(), {}
    for camera, (chain, own) in enumerate(zip(chains, frames, strict=True)):
        glances = (chain.glance(check_pixels(frame), look) for frame in own)
        thumbnails: Iterable[Array] = (thumbnail for _, thumbnail in glances)
        if look.clarity and (kept := list(glances)):
            views, thumbnails = zip(*kept, strict=True)
            if (field := LampField(thumbnails)).shows_scenery:
                logging.getLogger("uw_restore").warning(_SCENERY)
            fields[camera], thumbnails = (Counter(views).most_common(1)[0][0], field), map(field.flatten, thumbnails)
        for thumbnail in thumbnails:
            fit.add(thumbnail, chain.estimate(thumbnail)[0])
    if not fit.weight:
        raise RestoreError("There are no frames to fit a colour matrix to. Pass at least one.")
    model, matrix = chains[0].model, fit.solve()
    locks = [lock_of(model, Correction.from_matrix(matrix).weakened(look.strength).matrix)] * len(chains)
    for camera, (view, field) in fields.items():
        correction = view.placed(field.followed_by(matrix).weakened(look.strength))
        locks[camera] = lock_of(model, correction.matrix, np.stack([correction.gain, correction.offset]))
    return locks
