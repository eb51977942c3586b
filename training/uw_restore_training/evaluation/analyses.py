"""RetiDiff's analyses: keypoint consistency, colour distribution, edges, and the Retinex factors."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from matplotlib.figure import Figure

from uw_restore_core.frames import Array
from uw_restore_training.data.folders import to_batch, to_pictures
from uw_restore_training.evaluation.metrics import to_lab
from uw_restore_training.evaluation.reports import save_figure
from uw_restore_training.networks.prediction import Corrector, resize

_LOWE_RATIO, _INLIER_PIXELS = 0.75, 5.0


class KeypointMatches(NamedTuple):
    matches: int
    inliers: int
    picture: Array


def match_keypoints(raw: Array, restored: Array) -> KeypointMatches:
    """SIFT matches that pass the ratio test, and those among them that one RANSAC homography explains."""
    greys = [cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (raw, restored)]
    (raw_points, raw_features), (points, features) = (cv2.SIFT.create().detectAndCompute(grey, None) for grey in greys)
    matches, inliers = [], []
    if len(raw_points) and len(points) > 1:
        nearest = cv2.BFMatcher().knnMatch(raw_features, features, k=2)
        matches = [best for best, second in nearest if best.distance < _LOWE_RATIO * second.distance]
    if len(matches) >= 4:
        source = np.array([raw_points[match.queryIdx].pt for match in matches])
        target = np.array([points[match.trainIdx].pt for match in matches])
        _, mask = cv2.findHomography(source, target, cv2.RANSAC, _INLIER_PIXELS)
        inliers = [match for match, kept in zip(matches, mask.ravel(), strict=True) if kept]
    shown = inliers[:: len(inliers) // 60 + 1]
    flags = cv2.DrawMatchesFlags_NOT_DRAW_SINGLE_POINTS
    canvas = np.empty(0, np.uint8)  # OpenCV replaces it, and the types of version 4 do not allow None.
    picture = cv2.drawMatches(greys[0], raw_points, greys[1], points, shown, canvas, (255, 255, 0), flags=flags)
    return KeypointMatches(len(matches), len(inliers), picture)


def mean_ab(image: Array) -> tuple[float, float]:
    _, a, b = to_lab(image).mean((0, 1), dtype=np.float64)
    return float(a), float(b)


def ab_statistics(images: Iterable[Array]) -> dict[str, float]:
    """Table 2, the mean and the deviation of the images' mean a and b; and the mean spread within an image."""
    means, spreads = zip(*(cv2.meanStdDev(to_lab(image)) for image in images), strict=True)
    (_, a, b), (contrast, *colour) = np.hstack(means), np.hstack(spreads)
    table = {"a_mean": a.mean(), "a_std": a.std(), "b_mean": b.mean(), "b_std": b.std()}
    return table | {"contrast": contrast.mean(), "colour_spread": np.hypot(*colour).mean()}


def needed_gains(pairs: torch.Tensor) -> dict[str, float]:
    """For Nx6xSxS bytes, the median of each channel's deviation in the reference over that in the input."""
    raw, reference = pairs.float().std((2, 3)).chunk(2, 1)
    return dict(zip(("red", "green", "blue"), (reference / raw.clamp(min=1)).median(0).values.tolist(), strict=True))


def save_ab_scatter(groups: Mapping[str, Sequence[tuple[float, float]]], path: Path) -> None:
    figure = Figure(figsize=(6, 5))
    axes = figure.subplots()
    for (name, points), colour in zip(groups.items(), ("tab:blue", "tab:green", "goldenrod"), strict=False):
        a, b = np.array(points).T
        axes.scatter(a, b, s=12, alpha=0.6, color=colour, label=name)
    axes.set(xlabel="mean a (green to red)", ylabel="mean b (blue to yellow)", title="One point for each image")
    axes.legend()
    save_figure(figure, path)


def sobel_edges(image: Array) -> Array:
    """On one fixed scale, so that two pictures can be compared."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    magnitude = cv2.magnitude(cv2.Sobel(grey, cv2.CV_32F, 1, 0), cv2.Sobel(grey, cv2.CV_32F, 0, 1))
    return cv2.cvtColor(cv2.convertScaleAbs(magnitude), cv2.COLOR_GRAY2RGB)


@torch.no_grad()
def retinex_factors(network: Corrector, image: Array) -> list[Array]:
    """Reflectance and illumination at the image's size, whose product is the restored image; scaled to be seen."""
    batch = to_batch([image]) / 255
    prediction = network.predict(batch)
    assert prediction.illumination is not None
    illumination = resize(prediction.illumination, image.shape[:2]).expand_as(batch)
    return to_pictures(torch.cat([0.75 * prediction.apply(batch) / illumination, illumination / illumination.max()]))
