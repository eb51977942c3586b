"""mAP as Ultralytics defines it, with bootstrap intervals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uw_restore_core.frames import Array

METRICS = ("mAP50", "mAP50-95")
IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)

_RECALLS = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class Matches:
    """One image's detections, most confident first, against its labelled boxes."""

    truth: Array  # class, left, top, right, bottom
    detections: Array  # the same, and confidence
    claimed: Array  # for each detection and IoU threshold, the row of ``truth`` that it found, or -1

    def found(self, confidence: float) -> set[int]:
        """The labelled boxes found at IoU 0.5."""
        return {int(row) for row in self.claimed[self.detections[:, 5] >= confidence, 0] if row >= 0}

    def false_alarms(self, confidence: float) -> Array:
        return self.detections[(self.detections[:, 5] >= confidence) & (self.claimed[:, 0] < 0)]


def match(truth: Array, detections: Array) -> Matches:
    """Each detection in turn claims the free box of its class that it overlaps most."""
    detections = detections[np.argsort(-detections[:, 5], kind="stable")]
    overlap = _iou(truth[:, 1:5], detections[:, 1:5]) * (truth[:, :1] == detections[:, 0])
    levels = np.arange(len(IOU_THRESHOLDS))
    claimed = np.full((len(detections), len(levels)), -1)
    taken = np.zeros((len(truth), len(levels)), bool)
    for index in np.flatnonzero((overlap >= IOU_THRESHOLDS[0]).any(axis=0)):
        free = np.where(taken, 0, overlap[:, index, None])
        best = free.argmax(axis=0)
        hit = free[best, levels] >= IOU_THRESHOLDS
        claimed[index, hit] = best[hit]
        taken[best[hit], levels[hit]] = True
    return Matches(truth, detections, claimed)


class Scorer:
    """Scores one condition for any weighting of its images, which is what a bootstrap resample is."""

    def __init__(self, images: Sequence[Matches]) -> None:
        self.images = len(images)
        detections = np.concatenate([image.detections for image in images])
        hits = np.concatenate([image.claimed >= 0 for image in images])
        owners = np.repeat(np.arange(len(images)), [len(image.detections) for image in images])
        order = np.argsort(-detections[:, 5], kind="stable")
        self._classes = {}
        for label in np.unique(np.concatenate([image.truth[:, 0] for image in images])):
            rows = order[detections[order, 0] == label]
            # The curve turns only at a hit and on either side of it, so the long runs of misses need only be counted.
            any_hit = hits[rows].any(axis=1)
            turns = np.flatnonzero(any_hit | np.roll(any_hit, 1) | np.roll(any_hit, -1))
            labelled = np.array([np.sum(image.truth[:, 0] == label) for image in images])
            self._classes[int(label)] = (labelled, owners[rows], turns, hits[rows[turns]])

    def per_class(self, weights: Array | None = None) -> dict[int, Array]:
        """AP at each IoU threshold, for the classes that have a labelled box."""
        weights = np.ones(self.images) if weights is None else weights
        scores = {}
        for label, (labelled, owners, turns, hits) in self._classes.items():
            if total := labelled @ weights:
                counted = weights[owners]
                found = np.cumsum(hits * counted[turns, None], axis=0)
                precision = found / np.maximum(np.cumsum(counted)[turns, None], 1)
                scores[label] = np.array([_area(*curve) for curve in zip(found.T / total, precision.T, strict=True)])
        return scores

    def score(self, weights: Array | None = None) -> Array:
        """The two ``METRICS``; NaN if no box is labelled."""
        table = np.array(list(self.per_class(weights).values()))
        return np.array([table[:, 0].mean(), table.mean()]) if table.size else np.full(2, np.nan)

    def bootstrap(self, resamples: int, scenes: Sequence[str] | None = None) -> Array:
        """``resamples`` x 2 scores, drawing images or else whole scenes, given each image's.

        The seed is fixed, so conditions see the same draws and can be subtracted.
        """
        names, owners = np.unique(scenes or range(self.images), return_inverse=True)
        draws = np.random.default_rng(0).multinomial(len(names), np.full(len(names), 1 / len(names)), resamples)
        return np.array([self.score(weights[owners]) for weights in draws])


def interval(samples: Array, level: float = 0.95) -> list[float]:
    return [float(end) for end in np.nanquantile(samples, [(1 - level) / 2, (1 + level) / 2])]


def _area(recall: Array, precision: Array) -> float:
    if not recall.size or not recall[-1]:
        return 0.0
    envelope = np.maximum.accumulate(np.concatenate([[1], precision, [0, 0]])[::-1])[::-1]
    curve = np.interp(_RECALLS, np.concatenate([[0], recall, [recall[-1], 1]]), envelope)
    return float((curve[1:] + curve[:-1]).mean() / 2)


def _iou(first: Array, second: Array) -> Array:
    sides = np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(first[:, None, :2], second[:, :2])
    shared = sides.clip(min=0).prod(axis=2)
    first_area, second_area = ((boxes[:, 2:] - boxes[:, :2]).prod(axis=1) for boxes in (first, second))
    return shared / np.maximum(first_area[:, None] + second_area - shared, 1e-12)
