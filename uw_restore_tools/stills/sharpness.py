"""How sharp a frame is, beside others of the same camera and scene."""

import math

import cv2
import numpy as np

from uw_restore_core.frames import Array

_LONGEST_SIDE = 1280
_FLAKE = np.ones((9, 9), np.uint8)
_TILES = (16, 9)
_QUIET_SHARE, _NOISE_MARGIN = 0.2, 2.5
_DISCOUNT = 0.75  # Short of 1, so that a frame with something in it beats open water.
_DEAD = 1e-3  # the energy of a black bar or a burnt-out patch, which says nothing of the noise


def sharpness(rgb: Array) -> float:
    """The strength of fine detail, less what snow and noise add.

    Snow is small and bright, so an opening removes it. Noise is everywhere, so the quietest tiles measure it, however a
    codec has shaped it. Motion blurs one direction only, so the two directions are multiplied rather than added.
    A brighter or busier scene has more coarse detail as well, which is divided out.
    """
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    if (step := math.ceil(max(grey.shape) / _LONGEST_SIDE)) > 1:
        size = max(grey.shape[1] // step, 1), max(grey.shape[0] // step, 1)
        grey = cv2.resize(grey, size, interpolation=cv2.INTER_AREA)
    snowless = cv2.morphologyEx(cv2.GaussianBlur(grey.astype(np.float32), (5, 5), 0.7), cv2.MORPH_OPEN, _FLAKE)
    smooth = cv2.GaussianBlur(snowless, (7, 7), 1.0)
    fine = math.prod(map(_detail, _curvatures(smooth))) ** 0.25
    coarse = math.prod(cv2.mean(each * each)[0] for each in _curvatures(cv2.pyrDown(cv2.pyrDown(smooth)))) ** 0.25
    return float(fine / (coarse + 1) ** _DISCOUNT)


def _curvatures(grey: Array) -> list[Array]:
    return [cv2.Sobel(grey, cv2.CV_32F, *orders) for orders in ((2, 0), (0, 2))]


def _detail(curvature: Array) -> float:
    energy = cv2.resize(curvature * curvature, _TILES, interpolation=cv2.INTER_AREA)
    if not (live := energy[energy > _DEAD]).size:
        return 0.0
    above_noise = np.maximum(energy - _NOISE_MARGIN * np.quantile(live, _QUIET_SHARE), 0).mean()
    # Where texture fills the frame evenly no tile stands out, and all that can be done is to compare the whole.
    return float(above_noise + 0.05 * energy.mean())
