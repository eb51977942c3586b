"""What a robot's own algorithms get out of a picture: tags, tracks, matches, and mosaics without seams."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from uw_restore_core.frames import Array

_TAGS, _TAG_CONTRAST, _TAG_NOISE = 150, (0.02, 0.2), 2.0
_TRACK_FRAMES, _MOST_FEATURES, _RETURN_PIXELS = 5, 1000, 1.0
_ORB_GAP, _INLIER_PIXELS, _FEWEST_MATCHES = 3, 3.0, 20
_SEAM_BLUR = 15.0


class Overlap(NamedTuple):
    first: int
    homography: Array
    """From the next photo onto the first."""


def grey(rgb: Array) -> Array:
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)


def clahe(rgb: Array) -> Array:
    """On grey, as visual SLAM systems use it."""
    return cv2.cvtColor(cv2.createCLAHE(3.0, (8, 8)).apply(grey(rgb)), cv2.COLOR_GRAY2RGB)


def tags_found(
    frames: Sequence[Array], show_clip: Callable[[list[Array]], Array], noise: float = _TAG_NOISE, length: int = 1
) -> int:
    """Of 150 faint AprilTags, each set into a frame, the same on every call.

    Each is a clip that drifts by a pixel a frame, with new noise in each. ``show_clip`` gives its last frame.
    """
    random, family = np.random.default_rng(0), cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_APRILTAG_36h11)
    detector, found = cv2.aruco.ArucoDetector(family), 0
    for number, contrast in enumerate(random.permutation(np.geomspace(*_TAG_CONTRAST, _TAGS))):
        frame = frames[number * len(frames) // _TAGS].astype(np.float32)
        cell = max(round(min(frame.shape[:2]) / random.uniform(35, 55)), 1)
        tag = np.pad(cv2.aruco.generateImageMarker(family, number, 8 * cell), cell, constant_values=255)
        top, left = (round(random.uniform(0.15, 0.85) * (side - len(tag))) for side in frame.shape[:2])
        place = frame[top : top + len(tag), left : left + len(tag)]
        place[:] = cv2.GaussianBlur(place, (0, 0), len(tag) / 4) + contrast * (tag[..., None] - 127.5)
        blurred, width = cv2.GaussianBlur(frame, (0, 0), 0.7), frame.shape[1] - length + 1
        clip = [with_noise(blurred[:, step : step + width], noise, random) for step in range(length)]
        _, seen, _ = detector.detectMarkers(grey(show_clip(clip)))
        found += seen is not None and number in seen
    return found


def with_noise(frame: Array, deviation: float, random: np.random.Generator) -> Array:
    return (frame + deviation * random.standard_normal(frame.shape, np.float32)).clip(0, 255).round().astype(np.uint8)


def surviving_tracks(clips: Sequence[Sequence[Array]]) -> float:
    """The mean number of corners that KLT follows for five frames, and back to where they began."""
    counts = []
    for clip in clips:
        frames = list(map(grey, clip))
        for first in range(0, len(frames) - _TRACK_FRAMES, _TRACK_FRAMES):
            there = frames[first : first + _TRACK_FRAMES + 1]
            start = points = cv2.goodFeaturesToTrack(there[0], _MOST_FEATURES, 0.01, 8)
            if start is None:
                counts.append(0)
                continue
            alive = np.ones(len(start), bool)
            for earlier, later in pairwise(there + there[-2::-1]):
                points, followed, _ = cv2.calcOpticalFlowPyrLK(earlier, later, points, points.copy())
                alive &= followed.ravel() == 1
            counts.append(int((alive & (np.linalg.norm(points - start, axis=2).ravel() < _RETURN_PIXELS)).sum()))
    return float(np.mean(counts))


def orb_inliers(clips: Sequence[Sequence[Array]]) -> float:
    """The mean number of ORB matches, between frames three apart, that one RANSAC homography explains."""
    orb = cv2.ORB.create(_MOST_FEATURES)
    pairs = [pair for clip in clips for pair in pairwise(clip[::_ORB_GAP])]
    return float(np.mean([_align(grey(first), grey(second), orb)[1] for first, second in pairs]))


def find_overlaps(photos: Sequence[Array]) -> list[Overlap]:
    """Of each photo with the next. They are found once, so that every method is judged on the same."""
    aligned = [_align(*pair, cv2.SIFT.create(3000)) for pair in pairwise(grey(clahe(photo)) for photo in photos)]
    return [Overlap(index, warp) for index, (warp, inliers) in enumerate(aligned) if inliers >= _FEWEST_MATCHES]


def seam_mismatch(photos: Sequence[Array], overlaps: Sequence[Overlap]) -> float:
    """How far overlapping photos' blurred brightness differs, over their fine contrast, which a fade would lose."""
    ratios = []
    for index, homography in overlaps:
        first, second = (grey(photo).astype(np.float32) for photo in photos[index : index + 2])
        coarse = [cv2.GaussianBlur(photo, (0, 0), _SEAM_BLUR) for photo in (first, second)]
        layers = cv2.merge([coarse[1], second - coarse[1], np.ones_like(second)])
        their_coarse, their_fine, covered = cv2.split(cv2.warpPerspective(layers, homography, first.shape[::-1]))
        shared = covered > 0.999
        fine = ((first - coarse[0])[shared].std() + their_fine[shared].std()) / 2
        ratios.append(np.abs(coarse[0] - their_coarse)[shared].mean() / fine)
    return float(np.mean(ratios))


def _align(first: Array, second: Array, detector: cv2.Feature2D) -> tuple[Array, int]:
    """The homography from the second onto the first, and its inliers."""
    (points, features), (their_points, their_features) = (
        detector.detectAndCompute(each, None) for each in (first, second)
    )
    if min(len(points), len(their_points)) < 4:
        return np.eye(3), 0
    matches = cv2.BFMatcher(detector.defaultNorm(), crossCheck=True).match(features, their_features)
    if len(matches) < 4:
        return np.eye(3), 0
    target = np.array([points[match.queryIdx].pt for match in matches])
    source = np.array([their_points[match.trainIdx].pt for match in matches])
    homography, inliers = cv2.findHomography(source, target, cv2.RANSAC, _INLIER_PIXELS)
    return (np.eye(3), 0) if homography is None else (homography, int(inliers.sum()))
