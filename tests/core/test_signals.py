"""Ctrl-C in the middle of a frame must raise, not crash.

When a call does not fit a function's first signature, OpenCV formats the error before it tries the next. That runs
Python's signal handlers, and if one raises, OpenCV dereferences a null pointer. So only first signatures are safe.
"""

import _thread
import functools
import operator
import signal
import types

import cv2
import numpy as np
import pytest

from uw_restore_core import Restorer
from uw_restore_core.media.reef import render_scene


class Probe:
    """Calls functions with a signal pending, and notes those that run its handler before they return."""

    def __init__(self):
        self.called, self.unsafe = set(), set()

    def __call__(self, function, *arguments, **options):
        results = []

        def note(*_):
            if len(results) == 1:
                self.unsafe.add(function.__name__)

        self.called.add(function.__name__)
        previous = signal.signal(signal.SIGINT, note)
        try:
            # In one call, since any bytecode between the two steps would run the handler itself.
            steps = _thread.interrupt_main, functools.partial(function, *arguments, **options)
            results.extend(map(operator.methodcaller("__call__"), steps))
        finally:
            signal.signal(signal.SIGINT, previous)
        return results[1]


def test_the_probe_tells_which_functions_run_handlers():
    probe = Probe()
    assert (probe(repr, 1), probe(abs, -1)) == ("1", 1)
    assert probe.unsafe == {"repr"}


@pytest.mark.parametrize("white", [np.uint8(255), np.uint16(65535)], ids=["8-bit", "16-bit"])
@pytest.mark.parametrize("look", [{}, {"clarity": 1, "denoise": 1, "desnow": 1}], ids=["plain", "everything"])
def test_no_opencv_call_of_a_stream_runs_a_signal_handler(monkeypatch, look, white):
    frames = [np.pad(render_scene(96, 64, 0, index / 30), ((0, 0), (16, 16), (0, 0))) for index in range(3)]
    stream, probe = Restorer("retinex", "onnxruntime", **look).stream(), Probe()
    for name, function in vars(cv2).items():
        if isinstance(function, types.BuiltinFunctionType):
            monkeypatch.setattr(cv2, name, functools.partial(probe, function))
    for frame in frames:
        stream((frame / 255 * white).astype(white.dtype))
    assert "resize" in probe.called and probe.unsafe == set()
