"""The ceiling of the model format: PSNR when the correction is fitted to each pair's own reference."""

from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import typer

from uw_restore_core.frames import Array
from uw_restore_core.picture.correction import IDENTITY_MATRIX, Correction
from uw_restore_core.rendering import plain
from uw_restore_core.rendering.grade import Grade
from uw_restore_training.data.folders import find_pairs, read_image


def fit_matrix(raw: Array, reference: Array) -> Array:
    colours = np.column_stack([raw.reshape(-1, 3), np.ones(raw.size // 3)])
    return np.linalg.lstsq(colours, reference.reshape(-1, 3), rcond=None)[0].T.astype(np.float32)


def fit_maps(raw: Array, reference: Array, matrix: Array, size: int) -> Correction:
    """A least-squares line through each channel's pixels around each cell."""

    def local_mean(values: Array) -> Array:
        return cv2.blur(cv2.resize(values, (size, size), interpolation=cv2.INTER_AREA), (3, 3))

    base = cv2.transform(raw, matrix)
    mean, wanted = local_mean(base), local_mean(reference)
    gain = (local_mean(base * reference) - mean * wanted + 1e-5) / (local_mean(base * base) - mean**2 + 1e-5)
    return Correction(matrix, gain, wanted - gain * mean)


def main(folders: list[Path], every: int = 10) -> None:
    for folder in folders:
        scores = defaultdict(list)
        for pair in find_pairs(folder)[::every]:
            raw, reference = map(read_image, pair)
            unit = [picture.astype(np.float32) / 255 for picture in (raw, reference)]
            matrix, one = fit_matrix(*unit), np.ones((1, 1, 3), np.float32)
            fits = {
                "matrix alone": Correction(matrix, one, 0 * one),
                "32x32 maps alone": fit_maps(*unit, IDENTITY_MATRIX, 32),
            }
            fits |= {f"matrix and {size}x{size} maps": fit_maps(*unit, matrix, size) for size in (16, 32, 64)}
            for name, correction in fits.items():
                scores[name].append(cv2.PSNR(plain.correct(raw, Grade(correction)), reference))
        print(folder, *(f"  {name}: {np.mean(values):.1f} dB" for name, values in scores.items()), sep="\n")


if __name__ == "__main__":
    typer.run(main)
