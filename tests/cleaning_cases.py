"""Shared by the tests of the C and the CUDA kernels."""

import ctypes
import shutil
import subprocess

import cv2
import numpy as np
import pytest

from uw_restore_core.backends.cleaner_file import HEAD_OUTPUTS, STEM_INPUTS, Cleaner
from uw_restore_core.picture.correction import IDENTITY_MATRIX, Correction
from uw_restore_core.planes import BT601, BT709, Planes
from uw_restore_core.rendering.cleaning import bases_of
from uw_restore_core.rendering.grade import Grade
from uw_restore_core.rendering.plain_bounds import allowance

CASES = [
    ((1, 1), "rgb", 16, 1.0),
    ((33, 5), "rgb", 16, 1.0),
    ((64, 32), "grey", 16, 1.0),
    ((301, 70), "rgb", 32, 1.0),
    ((2115, 33), "rgb", 16, 0.4),
    ((90, 67), "deep", 16, 0.4),
    ((200, 90), "rgb", 16, 0.4),
    ((2, 2), "limited", 16, 1.0),
    ((330, 50), "limited", 16, 1.0),
    ((1940, 36), "full", 16, 0.4),
]


def random_cleaner(features, scale=1.0):
    random = np.random.default_rng(features)
    stem = random.normal(0, 0.2, (features, STEM_INPUTS + 1))
    head = random.normal(0, 0.8 / features**0.5, (HEAD_OUTPUTS, features + 1))
    # As in a trained cleaner, the gate is not so steep that a hundredth of a level flips it.
    head[2:4] *= 0.1
    head[4, -1] -= 4
    return Cleaner("random", b"", (scale * stem).astype("f4"), (scale * head).astype("f4"))


def copy_body(features, refined):
    refined[:] = features


def as_planes(rgb, full_range=False):
    height, width = rgb.shape[:2]
    blank = [np.empty((height // step, width // step), np.uint8) for step in (1, 2, 2)]
    planes = Planes(*blank, BT601 if full_range else BT709, full_range).encoded(rgb)
    # Rows padded, as a decoder's are.
    return planes.like(*(np.pad(plane, [(0, 0), (0, 7)])[:, :-7] for plane in planes.planes))


def frames(width, height, kind):
    random = np.random.default_rng([width, height])
    scene = cv2.resize(random.uniform(30, 200, (6, 9, 3)), (width, height))
    clip = [(scene + random.normal(0, 8, scene.shape)).clip(0, 255) for _ in range(3)]
    if kind == "deep":
        return [(257 * frame).astype(np.uint16) for frame in clip]
    clip = [(frame[..., [1, 1, 1]] if kind == "grey" else frame).astype(np.uint8, "C") for frame in clip]
    return [as_planes(frame, kind == "full") for frame in clip] if kind in ("limited", "full") else clip


def clean(cleaning, clip, denoise, most_flow=5.0, noises=(1.6, 20), most_light=1.1, desnows=(0.7, 0, 0.7)):
    """Each frame's samples, in 8-bit levels."""
    random, grade, results = np.random.default_rng(1), Grade(Correction.from_matrix(IDENTITY_MATRIX)), []
    for number, frame in enumerate(clip):
        overview = cleaning.split(frame)
        flow = random.uniform(-1, 1, (2, *overview.shape[1:]))
        if number == 2:  # Smooth, as real flow mostly is.
            flow = flow / 50 + 0.45
        flow = (most_flow * flow).astype("f4") if number else None
        light = np.linspace(1, most_light, overview[0].size, dtype="f4").reshape(overview[0].shape)
        cleaning.prepare(bases_of(overview), flow, light, desnows[number])
        cleaning.run_body(lambda: None)
        # Widely spread, so that the bounds hold back all, some and none of what the filters do.
        noise = np.exp(random.uniform(*np.log(noises), (2, *overview.shape[1:]))).astype("f4")
        cleaning.bound(allowance(*cleaning.blend(noise[0]), *noise))
        restored = cleaning.correct(frame, grade, denoise)
        assert type(restored) is type(frame) and (restored.shape, restored.dtype) == (frame.shape, frame.dtype)
        results.append(restored.i420() if isinstance(frame, Planes) else restored / (np.iinfo(frame.dtype).max / 255))
    return np.array(results, float)


def compared(cleaning, clip):
    """A second frame's overview, moments at offsets that change in part and reach past every edge, and tiles."""
    clean(cleaning, clip[:1], 1.0)
    overview = cleaning.split(clip[1])
    offsets = np.random.default_rng(2).integers(-20, 21, (2, *overview.shape[1:]), np.int32)
    guesses = np.stack([offsets, offsets * 1000, offsets.clip(-9, 9), offsets.clip(-15, 15)])
    moments = np.concatenate([cleaning.compare(part) for part in np.split(guesses, [3])])
    return overview, moments, cleaning.prepare(bases_of(overview), offsets.astype("f4") / 7, light=0.9, desnow=0)


def assert_same_comparison(ours, theirs):
    assert np.abs(ours[0] - theirs[0]).max() < 0.1
    assert np.abs(ours[2] - theirs[2]).max() < 0.5
    errors = np.abs(ours[1] - theirs[1])
    assert errors[:, :3].max() < 0.1
    assert np.all(errors[:, 3:] < 0.1 + 0.005 * np.abs(theirs[1][:, 3:]).max(1, keepdims=True))


def assert_same_layout(source, language, structures, prelude=""):
    """The compiler checks each ctypes field's place, size and kind of number against the field of that name."""
    if not shutil.which("gcc"):
        pytest.skip("needs gcc to read the structures")
    lines = [prelude, "#include <assert.h>", "#include <stddef.h>", f'#include "{source}"']
    for name, structure in structures.items():
        lines.append(f'static_assert(sizeof({name}) == {ctypes.sizeof(structure)}, "{name}");')
        for field, kind in structure._fields_:
            member, place = f"(({name} *)0)->{field}", getattr(structure, field).offset
            facts = f"offsetof({name}, {field}) == {place} && sizeof({member}) == {ctypes.sizeof(kind)}"
            is_float = f"__builtin_classify_type({member}) == __builtin_classify_type(0.0)"
            facts += f" && ({is_float}) == {kind is ctypes.c_float:d}"
            lines.append(f'static_assert({facts}, "{name}.{field}");')
    subprocess.run(["gcc", "-fsyntax-only", "-x", language, "-"], input="\n".join(lines), text=True, check=True)


def assert_alike(ours, theirs):
    assert np.abs(ours - theirs).max() <= 1
    assert np.abs(ours - theirs).mean() < 0.1 + 1 / ours.size**0.5
