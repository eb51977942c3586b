"""The one way in: the node, the offline tools and the evaluation all restore frames through ``Restorer``."""

import functools
import logging
import os
from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from typing import Any

import numpy as np

from uw_restore_core.backends import open_backend
from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array, check_frame
from uw_restore_core.lock import Lock, apply_matrix, check_lock
from uw_restore_core.look import Look
from uw_restore_core.picture.chain import Chain
from uw_restore_core.picture.fitting import LampField, MatrixFit
from uw_restore_core.picture.mask import Mask
from uw_restore_core.picture.view import View
from uw_restore_core.rendering.renderer import Renderer
from uw_restore_core.stream import Stream

_NO_FRAMES = "There are no frames to fit a colour matrix to. Pass at least one."


class Restorer:
    """Restores HxWx3 uint8 (or uint16) RGB frames of any size up to 100 megapixels.

    Args:
        model: ``"aimnet"``, ``"retinex"``, ``"open"``, a model's path, or ``"auto"``: AIM-Net on a GPU, else retinex.
        backend: ``"tensorrt"``, ``"onnxruntime"`` or ``"auto"``.
        mask: An image's path, or an array, in which black marks what is not the scene.
        strength, clarity, settings: Any fields of ``Look``.

    Attributes:
        look: Those settings. Each stream starts with them.
        model_name: The model in use.
        cleaner_name: The cleaner that ``denoise`` and ``desnow`` use.
        backend_name: The back end in use.
        backend_reason: Why that back end was chosen.

    Raises:
        RestoreError: Here and in every method, for anything the caller can mend.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = "auto",
        backend: str = "auto",
        strength: float = Look.strength,
        clarity: float = Look.clarity,
        mask: str | os.PathLike[str] | Array | None = None,
        **settings: Any,
    ) -> None:
        self.look = Look().changed(strength=strength, clarity=clarity, **settings)
        self._mask = None if mask is None else Mask(mask)
        self._backend, self.backend_reason = open_backend(model, backend)
        self.model_name = self._backend.model.name
        self.cleaner_name = self._backend.usual_cleaner if self.look.cleaner == "auto" else self.look.cleaner
        self.backend_name = self._backend.name
        logging.getLogger("uw_restore").info(
            "Model %s on %s: %s", self.model_name, self.backend_name, self.backend_reason
        )
        if self.look.cleans or self.look.cleaner != "auto":
            try:
                how = self._backend.load_cleaner(self.cleaner_name)
            except BaseException:
                self.close()
                raise
            logging.getLogger("uw_restore").info("Cleaner %s: %s", self.cleaner_name, how)

    def __call__(self, rgb: Array) -> Array:
        """Restore one frame, independently of any other. The result is the caller's to keep."""
        return self._still(rgb, None)

    def stream(self, smoothing: float | None = None) -> Stream:
        """Start a stream for one camera or clip, whose global colour is steadied over ``smoothing`` seconds."""
        look = self.look if smoothing is None else self.look.changed(smoothing=smoothing)
        renderer = Renderer(self._backend.correct, functools.partial(self._backend.start_cleaning, self.cleaner_name))
        return Stream(self._chain(), renderer, look)

    def fit_matrix(self, frames: Iterable[Array]) -> Array:
        """The one 3x4 colour matrix, for colours in 0..1, that best restores all these frames."""
        fit = MatrixFit()
        for _, thumbnail in map(self._glance, frames):
            fit.add(thumbnail, self._chain().estimate(thumbnail)[0].weakened(self.look.strength))
        if not fit.frames:
            raise RestoreError(_NO_FRAMES)
        return fit.solve()

    def fit_lock(self, frames: Iterable[Array]) -> Lock:
        """One correction for a whole survey: that matrix and, with any clarity, a flat field for the lamps."""
        if not self.look.clarity:
            return Lock(self.fit_matrix(frames))
        glances = list(map(self._glance, frames))
        if not glances:
            raise RestoreError(_NO_FRAMES)
        views, thumbnails = zip(*glances, strict=True)
        field, fit = LampField(thumbnails), MatrixFit()
        for flat in map(field.flatten, thumbnails):
            fit.add(flat, self._chain().estimate(flat)[0])
        ((usual_view, _),) = Counter(views).most_common(1)
        correction = usual_view.placed(field.followed_by(fit.solve()).weakened(self.look.strength))
        return Lock(correction.matrix, np.stack([correction.gain, correction.offset]))

    def apply_lock(self, rgb: Array, lock: Lock) -> Array:
        """Apply this lock to the scene. Borders and the mask are passed through."""
        return self._still(rgb, check_lock(lock))

    def apply_matrix(self, rgb: Array, matrix: Array) -> Array:
        """Apply exactly this matrix, from ``fit_matrix()`` or another camera's ``Stream.matrix``."""
        if matrix is None:
            raise RestoreError("The matrix is None. A stream has one only after a frame with uniform or locked set.")
        return apply_matrix(check_frame(rgb), matrix)

    def close(self) -> None:
        """Release the back end's GPU memory. The restorer and its streams cannot be used afterwards."""
        self._backend.close()

    def _still(self, rgb: Array, lock: Lock | None) -> Array:
        """A stream of its own, so that threads share nothing."""
        with closing(self.stream(smoothing=0)) as stream:
            stream.lock = lock
            return stream(rgb)

    def _glance(self, rgb: Array) -> tuple[View, Array]:
        rgb = check_frame(rgb)
        view = self._chain().view(rgb, self.look)
        return view, view.thumbnail(rgb, self._backend.model.working_size)

    def _chain(self) -> Chain:
        return Chain(self._backend, self._mask)
