"""Real-time underwater image restoration. Only the names in ``__all__`` are public."""

from uw_restore_core.errors import RestoreError
from uw_restore_core.frame import Frame
from uw_restore_core.group import Group
from uw_restore_core.lock import Lock
from uw_restore_core.look import Look
from uw_restore_core.restorer import Restorer
from uw_restore_core.stream import Stream

__version__ = "0.4.0"
__all__ = ["Frame", "Group", "Lock", "Look", "RestoreError", "Restorer", "Stream"]
