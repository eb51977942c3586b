"""The one way in: the node, the offline tools and the evaluation all restore frames through ``Restorer``."""

import functools
import logging
import os
from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import Any

from uw_restore_core.backends import open_backend
from uw_restore_core.backends.base import choose_cleaner
from uw_restore_core.backends.terms import NON_COMMERCIAL
from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array, check_frame
from uw_restore_core.group import Group
from uw_restore_core.lock import Lock, apply_matrix, check_lock
from uw_restore_core.look import Look
from uw_restore_core.picture.chain import Chain
from uw_restore_core.picture.mask import Mask, MaskSource
from uw_restore_core.picture.survey import fit_locks
from uw_restore_core.rendering.renderer import Renderer
from uw_restore_core.shrinking import check_max_height
from uw_restore_core.stream import Stream


class Restorer:
    """Restores HxWx3 uint8 (or uint16) RGB frames of any size up to 100 megapixels.

    Args:
        model: A shipped model's name, a model's path, or ``"auto"`` for the one that suits the back end.
        backend: ``"tensorrt"``, ``"onnxruntime"`` or ``"auto"``.
        mask: An image's path, or an array, in which black marks what is not the scene.
        max_height: Taller frames are shrunk to it before anything else is done. 0 is no limit.
        strength, clarity, settings: Any fields of ``Look``.

    Attributes:
        look: Those settings. Each stream starts with them.
        model_name: The model in use.
        model_terms: Whether a company may use it: ``"commercial"``, ``"non-commercial"`` or ``"unknown"``.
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
        mask: MaskSource | None = None,
        *,
        max_height: int = 0,
        **settings: Any,
    ) -> None:
        self.look = Look().changed(strength=strength, clarity=clarity, **settings)
        self.max_height = check_max_height(max_height)
        self._mask = None if mask is None else Mask(mask)
        self.backend, self.backend_reason = open_backend(model, backend)
        self.model_name, self.model_terms = self.backend.model.name, self.backend.model.terms
        self.cleaner_name = choose_cleaner(self.look.cleaner, self.backend.name)
        self.backend_name = self.backend.name
        logging.getLogger("uw_restore").info(
            "Model %s on %s: %s", self.model_name, self.backend_name, self.backend_reason
        )
        if self.model_terms == NON_COMMERCIAL:
            _say_non_commercial(self.model_name)
        if self.look.cleans or self.look.cleaner != "auto":
            try:
                how = self.backend.load_cleaner(self.cleaner_name)
            except BaseException:
                self.close()
                raise
            logging.getLogger("uw_restore").info("Cleaner %s: %s", self.cleaner_name, how)

    def __call__(self, rgb: Array) -> Array:
        """Restore one frame, independently of any other. The result is the caller's to keep."""
        return self._still(rgb, None)

    def stream(self, smoothing: float | None = None) -> Stream:
        """Start a stream for one camera or clip, whose global colour is steadied over ``smoothing`` seconds."""
        return Stream(self._chain(), self._renderer(), self._look(smoothing), self.max_height)

    def group(self, masks: int | Sequence[MaskSource | None], smoothing: float | None = None) -> Group:
        """Start a group: of so many cameras with the restorer's mask, or of one for each mask or None in a list."""
        if isinstance(masks, int):
            chains = [self._chain() for _ in range(masks)]
        elif isinstance(masks, list | tuple):
            chains = [Chain(self.backend, None if mask is None else Mask(mask)) for mask in masks]
        else:
            chains = []
        if not chains:
            raise RestoreError(f"A group cannot be made of {masks!r}. Give a number of cameras, or a list of masks.")
        return Group(chains, [self._renderer() for _ in chains], self._look(smoothing), self.max_height)

    def fit_matrix(self, frames: Iterable[Array]) -> Array:
        """The one 3x4 colour matrix, for colours in 0..1, that best restores all these frames."""
        return fit_locks([self._chain()], [frames], self.look.changed(clarity=0))[0].matrix

    def fit_lock(self, frames: Iterable[Array]) -> Lock:
        """One correction for a whole survey: that matrix and, with any clarity, a flat field for the lamps."""
        return fit_locks([self._chain()], [frames], self.look)[0]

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
        self.backend.close()

    def _still(self, rgb: Array, lock: Lock | None) -> Array:
        """A stream of its own, so that threads share nothing."""
        with closing(self.stream(smoothing=0)) as stream:
            stream.lock = lock
            return stream(rgb)

    def _look(self, smoothing: float | None) -> Look:
        return self.look if smoothing is None else self.look.changed(smoothing=smoothing)

    def _renderer(self) -> Renderer:
        start = functools.partial(self.backend.start_cleaning, self.cleaner_name)
        return Renderer(
            self.backend.correct, start, functools.partial(self.backend.cleaner_is_ready, self.cleaner_name)
        )

    def _chain(self) -> Chain:
        return Chain(self.backend, self._mask)


@functools.cache
def _say_non_commercial(model_name: str) -> None:
    """Once for a process, however many restorers it opens."""
    logging.getLogger("uw_restore").warning(
        "Model %s is for non-commercial use only. For commercial work, choose the model open.", model_name
    )
