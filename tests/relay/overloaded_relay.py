"""The real command, as on a computer where cleaning 1080p takes 0.15 s a frame and frames are skipped for it."""

import itertools

from uw_restore_core.live.overload import Overload
from uw_restore_tools.cli import main

note, skipped = Overload.note, itertools.count(1)
Overload.note = lambda self, *_: note(self, 1080, next(skipped), 0.15, 0.16)
main()
