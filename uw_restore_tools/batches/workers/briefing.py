"""What a worker is told of a run, and how it proves that it would give the same results."""

import os
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from uw_restore_core.errors import RestoreError
from uw_restore_core.look import Look
from uw_restore_core.restorer import Restorer
from uw_restore_tools.batches.attempt import Work
from uw_restore_tools.batches.settings import picture_settings

_CALLED = {"model": "model file", "cleaner": "cleaner file", "mask": "mask file", "renderer": "version of uw_restore"}


@dataclass(frozen=True)
class Briefing:
    work: Work
    folder: Path  # where relative paths start
    claim: Path | None  # a file beside the outputs that no other disk has
    model: str
    backend: str
    mask: Path | None
    max_height: int
    look: Look
    settings: dict[str, Any]

    @classmethod
    def of(cls, work: Work, restorer: Restorer, mask: Path | None, claim: Path | None) -> "Briefing":
        """Nothing is left as ``auto``, which another machine might take to mean something else."""
        look = restorer.look.changed(cleaner=restorer.cleaner_name if restorer.look.cleans else Look.cleaner)
        model, backend, settings = restorer.model_name, restorer.backend_name, picture_settings(restorer, mask)
        return cls(work, Path.cwd(), claim, model, backend, mask, restorer.max_height, look, settings)

    def open_restorer(self) -> Restorer:
        """In a worker's own process. The error says why that worker is unfit."""
        with suppress(OSError):  # Absolute paths need no such folder, and relative ones are then found missing.
            os.chdir(self.folder)
        if self.claim and not self.claim.exists():
            raise RestoreError(f"It does not see this run's {self.claim.parent}. Mount it there, at the same path.")
        backend = self.backend.partition("-")[0]
        restorer = Restorer(self.model, backend, mask=self.mask, max_height=self.max_height, **asdict(self.look))
        if restorer.backend_name != self.backend:
            raise RestoreError(
                f"It would use {restorer.backend_name}, and this run uses {self.backend}. "
                "Start the run on a machine like the workers', or with fewer --jobs."
            )
        settings = picture_settings(restorer, self.mask)
        for key, called in _CALLED.items():
            if settings[key] != self.settings[key]:
                raise RestoreError(f"Its {called} differs from this machine's. Give both the same.")
        return restorer
