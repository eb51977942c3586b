"""How sharp a frame is, beside others of the same camera and scene."""

import math

import cv2
import numpy as np

from uw_restore_core.frames import Array

_LONGEST_SIDE = 960
_FLAKE = np.ones((7, 7), np.uint8)
_TILES = (16, 9)
_QUIET_SHARE, _NOISE_MARGIN = 0.2, 2.5
_DEAD = 1e-3  # the energy of a black bar or a burnt-out patch, which says nothing of the noise


def sharpness(rgb: Array) -> float:
    """The strength of fine detail, less what snow and noise add.

    Snow is small and bright, so an opening removes it. Noise is everywhere, so the quietest tiles measure it, however a
    codec has shaped it. Motion blurs one direction only, so the two directions are multiplied rather than added.
    """
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    if (step := math.ceil(max(grey.shape) / _LONGEST_SIDE)) > 1:
        size = max(grey.shape[1] // step, 1), max(grey.shape[0] // step, 1)
        grey = cv2.resize(grey, size, interpolation=cv2.INTER_AREA)
    snowless = cv2.morphologyEx(cv2.GaussianBlur(grey.astype(np.float32), (5, 5), 0.7), cv2.MORPH_OPEN, _FLAKE)
    smooth = cv2.GaussianBlur(snowless, (7, 7), 1.0)
    across, down = (_detail(cv2.Sobel(smooth, cv2.CV_32F, *orders)) for orders in ((2, 0), (0, 2)))
    return float((across * down) ** 0.25)


def _detail(curvature: Array) -> float:
    energy = cv2.resize(curvature * curvature, _TILES, interpolation=cv2.INTER_AREA)
    if not (live := energy[energy > _DEAD]).size:
        return 0.0
    above_noise = np.maximum(energy - _NOISE_MARGIN * np.quantile(live, _QUIET_SHARE), 0).mean()
    # Where texture fills the frame evenly no tile stands out, and all that can be done is to compare the whole.
    return float(above_noise + 0.05 * energy.mean())
