"""Fit locks to frames from all over a survey."""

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
from uw_restore_core.picture.fitting import LampField, MatrixFit
from uw_restore_core.picture.view import View
from uw_restore_core.planes import Pixels, check_pixels


def lock_of(model: Model, matrix: Array, flat_field: Array | None = None) -> Lock:
    """Without the model's folder, which is nobody's business where the lock is sent."""
    return Lock(matrix, flat_field, Path(model.name).name, model.terms)


def fit_locks(chains: Sequence[Chain], frames: Sequence[Iterable[Pixels]], look: Look) -> list[Lock]:
    """One matrix for all the cameras and, with any clarity, a flat field for each that has frames."""
    fit, fields = MatrixFit(), {}
    for camera, (chain, own) in enumerate(zip(chains, frames, strict=True)):
        glances: Iterable[tuple[View, Array]] = (chain.glance(check_pixels(frame), look) for frame in own)
        if not look.clarity:
            for _, thumbnail in glances:
                fit.add(thumbnail, chain.estimate(thumbnail)[0].weakened(look.strength))
        elif glances := list(glances):
            views, thumbnails = zip(*glances, strict=True)
            fields[camera] = Counter(views).most_common(1)[0][0], (field := LampField(thumbnails))
            for flat in map(field.flatten, thumbnails):
                fit.add(flat, chain.estimate(flat)[0])
    if not fit.weight:
        raise RestoreError("There are no frames to fit a colour matrix to. Pass at least one.")
    model, matrix = chains[0].model, fit.solve()
    locks = []
    for view, field in fields.values():
        correction = view.placed(field.followed_by(matrix).weakened(look.strength))
        locks.append(lock_of(model, correction.matrix, np.stack([correction.gain, correction.offset])))
    by_camera, plain = dict(zip(fields, locks, strict=True)), lock_of(model, locks[0].matrix if locks else matrix)
    return [by_camera.get(camera, plain) for camera in range(len(chains))]
