"""The one way in: the node, the offline tools and the evaluation all restore frames through ``Restorer``."""

import logging
import os
from collections import Counter
from collections.abc import Iterable

import numpy as np

from uw_restore_core.backends import open_backend
from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array, check_frame
from uw_restore_core.lock import LampField, Lock, MatrixFit, apply_matrix
from uw_restore_core.picture.chain import Chain
from uw_restore_core.picture.mask import Mask
from uw_restore_core.stream import DEFAULT_SMOOTHING, Stream, check_clarity, check_lock, check_strength

_NO_FRAMES = "There are no frames to fit a colour matrix to. Pass at least one."


class Restorer:
    """Restores HxWx3 uint8 (or uint16) RGB frames of any size up to 100 megapixels.

    Args:
        model: ``"aimnet"``, ``"retinex"``, ``"open"``, a model's path, or ``"auto"``: AIM-Net on a GPU, else retinex.
        backend: ``"tensorrt"``, ``"onnxruntime"`` or ``"auto"``.
        strength: From 0.0, the input, to 1.0, fully restored.
        clarity: From 0.0, off, to 1.0: evens out the light, and lifts faint detail.
        mask: An image's path, or an array, in which black marks what is not the scene.

    Attributes:
        model_name: The model in use.
        backend_name: The back end in use.
        backend_reason: Why that back end was chosen.

    Raises:
        RestoreError: Here and in every method, for anything the caller can mend.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = "auto",
        backend: str = "auto",
        strength: float = 1.0,
        clarity: float = 0.0,
        mask: str | os.PathLike[str] | Array | None = None,
    ) -> None:
        self._strength, self._clarity = check_strength(strength), check_clarity(clarity)
        self._mask = None if mask is None else Mask(mask)
        self._backend, self.backend_reason = open_backend(model, backend)
        self.model_name = self._backend.model.name
        self.backend_name = self._backend.name
        logging.getLogger("uw_restore").info(
            "Model %s on %s: %s", self.model_name, self.backend_name, self.backend_reason
        )

    def __call__(self, rgb: Array) -> Array:
        """Restore one frame, independently of any other. The result is the caller's to keep."""
        rgb, chain = check_frame(rgb), self._chain()
        return chain.apply(rgb, chain.judge(rgb, self._strength, self._clarity))

    def stream(self, smoothing: float = DEFAULT_SMOOTHING) -> Stream:
        """Start a stream for one camera or clip, whose global colour is steadied over ``smoothing`` seconds."""
        return Stream(self._chain(), self._strength, smoothing, self._clarity)

    def fit_matrix(self, frames: Iterable[Array]) -> Array:
        """The one 3x4 colour matrix, for colours in 0..1, that best restores all these frames."""
        fit = MatrixFit()
        for rgb in frames:
            judged = self._chain().judge(check_frame(rgb), self._strength, clarity=0.0)
            fit.add(judged.thumbnail, judged.correction)
        if not fit.frames:
            raise RestoreError(_NO_FRAMES)
        return fit.solve()

    def fit_lock(self, frames: Iterable[Array]) -> Lock:
        """One correction for a whole survey: that matrix and, with any clarity, a flat field for the lamps."""
        if not self._clarity:
            return Lock(self.fit_matrix(frames))
        looks = [self._chain().look(check_frame(rgb)) for rgb in frames]
        if not looks:
            raise RestoreError(_NO_FRAMES)
        views, thumbnails = zip(*looks, strict=True)
        field, fit = LampField(thumbnails), MatrixFit()
        for flat in map(field.flatten, thumbnails):
            fit.add(flat, self._chain().estimate(flat)[0])
        ((usual_view, _),) = Counter(views).most_common(1)
        correction = usual_view.placed(field.followed_by(fit.solve()).weakened(self._strength))
        return Lock(correction.matrix, np.stack([correction.gain, correction.offset]))

    def apply_lock(self, rgb: Array, lock: Lock) -> Array:
        """Apply this lock to the scene. Borders and the mask are passed through."""
        return self._chain().apply_lock(check_frame(rgb), check_lock(lock))

    def apply_matrix(self, rgb: Array, matrix: Array) -> Array:
        """Apply exactly this matrix, from ``fit_matrix()`` or another camera's ``Stream.matrix``."""
        if matrix is None:
            raise RestoreError("The matrix is None. A stream has one only after a frame with uniform or locked set.")
        return apply_matrix(check_frame(rgb), matrix)

    def close(self) -> None:
        """Release the back end's GPU memory. The restorer and its streams cannot be used afterwards."""
        self._backend.close()

    def _chain(self) -> Chain:
        return Chain(self._backend, self._mask)
