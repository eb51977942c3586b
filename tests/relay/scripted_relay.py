"""The real command, with a model that fails while the file given first exists."""

import sys
from pathlib import Path

from uw_restore_core import Group
from uw_restore_tools.cli import main

BROKEN = Path(sys.argv.pop(1))
restore = Group.__call__


def scripted(*arguments):
    if BROKEN.exists():
        raise RuntimeError("CUDA error 719")
    return restore(*arguments)


Group.__call__ = scripted
main()
