"""What every kernel of kernels.cu is given."""

import ctypes
from ctypes import c_float, c_int, c_void_p
from pathlib import Path

KERNEL_SOURCE = Path(__file__).with_name("kernels.cu")
KERNELS = (
    *("split", "survey", "compare", "align", "stem", "sample_tiles", "mix", "smooth"),
    *("find_peaks", "weigh_removal", "sum_removal", "find_ridges", "bound", "correct"),
)
RGB_8, RGB_16, I420 = range(3)


class Job(ctypes.Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("frame", "restored", "grade", "now", "past", "mixed", "variance", "answer")),
        *((name, c_void_p) for name in ("overview", "moments", "body_in", "body_out", "bases", "flow", "stem", "head")),
        *(
            (name, c_void_p)
            for name in ("spare", "peaks", "removal", "removed", "tiles", "corners", "light", "noise", "allowed")
        ),
        *((name, c_int) for name in ("kind", "width", "height", "full_range", "map_width", "map_height")),
        *((name, c_int) for name in ("padded_width", "padded_height", "features", "has_history", "guesses", "stage")),
        ("tile_count", c_int),
        *((name, c_float) for name in ("red_share", "blue_share", "denoise", "desnow")),
    )
