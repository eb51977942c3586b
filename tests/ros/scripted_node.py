"""The real node, with a back end that misbehaves while certain files exist in the folder given first.

`building` holds up loading, `hung` holds up a frame, and `broken` makes both fail.
"""

import sys
import threading
import time
from pathlib import Path

from uw_restore_core import Group, Restorer
from uw_restore_ros.enhance_node import main

FOLDER = Path(sys.argv.pop(1))
threads = set()


def scripted(method, held_by):
    def call(*arguments, **options):
        threads.add(threading.current_thread())
        assert len(threads) == 1, "the back end was used from two threads"
        while (FOLDER / held_by).exists():
            time.sleep(0.02)
        if (FOLDER / "broken").exists():
            raise RuntimeError("CUDA error 719")
        return method(*arguments, **options)

    return call


Restorer.__init__ = scripted(Restorer.__init__, "building")
Group.__call__ = scripted(Group.__call__, "hung")
main()
