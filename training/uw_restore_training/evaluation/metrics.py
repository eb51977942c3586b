"""Image quality measures on HxWx3 uint8 RGB. docs/training.md gives each one's conventions."""

import cv2
import numpy as np
from skimage.metrics import structural_similarity

from uw_restore_core.frames import Array

_BLOCK = 10
# Identical images are given this, so that a mean over images stays finite.
_MAX_PSNR = 100.0


def psnr(image: Array, reference: Array) -> float:
    return min(cv2.PSNR(image, reference), _MAX_PSNR)


def ssim(image: Array, reference: Array) -> float:
    """Wang et al. (2004): a Gaussian window of sigma 1.5 and 11 pixels, or as many as fit."""
    window = min(11, (min(image.shape[:2]) - 1) // 2 * 2 + 1)
    options = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": 2}
    return float(structural_similarity(image, reference, win_size=window, **options))


def to_lab(image: Array) -> Array:
    """CIELAB, with L in 0..100."""
    return cv2.cvtColor(image.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)


def uciqe(image: Array) -> float:
    """Yang and Sowmya (2015): the spread of chroma, the contrast of lightness and the mean saturation."""
    lab = to_lab(image) / 100
    lightness, chroma = lab[..., 0], np.hypot(lab[..., 1], lab[..., 2])
    darkest, brightest = np.percentile(lightness, [1, 99])
    saturation = chroma / np.maximum(np.hypot(chroma, lightness), 1e-6)
    return float(0.4680 * chroma.std() + 0.2745 * (brightest - darkest) + 0.2576 * saturation.mean())


def uiqm(image: Array) -> float:
    """Panetta, Gao and Agaian (2016)."""
    return 0.0282 * colourfulness(image) + 0.2953 * sharpness(image) + 3.5753 * contrast(image)


def colourfulness(image: Array) -> float:
    """UICM: opponent colours should be balanced, by a mean trimmed 10% at each end, and widely spread."""
    red, green, blue = image.reshape(-1, 3).astype(np.float64).T
    opponents = np.sort([red - green, (red + green) / 2 - blue])
    trim = len(red) // 10
    means = opponents[:, trim : len(red) - trim].mean(1)
    return float(-0.0268 * np.hypot(*means) + 0.1586 * np.sqrt(np.square(opponents - means[:, None]).mean(1).sum()))


def sharpness(image: Array) -> float:
    """UISM: the measure of enhancement of each channel weighted by its Sobel edges."""
    values = image.astype(np.float64)
    edges = np.hypot(cv2.Sobel(values, -1, 1, 0), cv2.Sobel(values, -1, 0, 1))
    lowest, highest = _block_extremes(edges / np.maximum(edges.max((0, 1)), 1e-12) * values)
    ratios = np.divide(highest, lowest, out=np.ones_like(lowest), where=lowest > 0)
    return float(2 * np.log(ratios).mean((0, 1)) @ [0.299, 0.587, 0.114])


def contrast(image: Array) -> float:
    """UIConM: the entropy of each block's Michelson contrast."""
    lowest, highest = _block_extremes(image.astype(np.float64))
    lowest, highest = lowest.min(2), highest.max(2)
    michelson = (highest - lowest) / np.maximum(highest + lowest, 1)
    return float(-np.mean(michelson * np.log(np.where(michelson > 0, michelson, 1))))


def _block_extremes(values: Array) -> tuple[Array, Array]:
    block = min(_BLOCK, *values.shape[:2])
    rows, columns = values.shape[0] // block, values.shape[1] // block
    blocks = values[: rows * block, : columns * block].reshape(rows, block, columns, block, 3)
    return blocks.min((1, 3)), blocks.max((1, 3))
