"""The picture as a robot meets it: intrusions, darkness, lamps and flicker. See docs/evidence/picture.md."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from uw_restore_core import Frame, RestoreError, Restorer
from uw_restore_core.frames import Array
from uw_restore_tools.footage import open_footage
from uw_restore_tools.preview.sheet import save_sheet
from uw_restore_training.data.folders import find_images, find_pairs, read_image
from uw_restore_training.data.synthesis import split_scenes
from uw_restore_training.evaluation import light, machine_vision
from uw_restore_training.evaluation.metrics import psnr

Restore = Callable[[Array], Array]
Scores = dict[str, float]

_INTRUSION_SIZE, _CLEARANCE = (640, 360), 15
_TWIN_LEVELS = 2
_NOISE, _NOISY_TAG_FRAMES = 6.0, 4
_SHEET_FRAMES = 10


class Subject(NamedTuple):
    """A way of showing stills, the frames of a clip, and the photos of a survey."""

    still: Restore
    stream: Callable[[], Callable[[Array, float | None], Array]]
    survey: Callable[[Sequence[Array]], list[Array]]

    def clip(self, frames: Sequence[Array]) -> list[Array]:
        stream = self.stream()
        return [stream(frame, None) for frame in frames]

    @classmethod
    def of_filter(cls, show: Restore) -> "Subject":
        return cls(show, lambda: lambda rgb, _: show(rgb), lambda photos: list(map(show, photos)))

    @classmethod
    def of_restorer(cls, restorer: Restorer) -> "Subject":
        def locked(photos: Sequence[Array]) -> list[Array]:
            lock = restorer.fit_lock(photos)
            return [restorer.apply_lock(photo, lock) for photo in photos]

        return cls(restorer, restorer.stream, locked)


def subjects(model: str, backend: str, clarities: Sequence[float]) -> dict[str, Subject]:
    ours = {f"clarity {each:g}": Subject.of_restorer(Restorer(model, backend, clarity=each)) for each in clarities}
    most = max(clarities)
    ours[f"clarity {most:g}, denoise 1"] = Subject.of_restorer(Restorer(model, backend, clarity=most, denoise=1.0))
    return {"raw": Subject.of_filter(lambda rgb: rgb), "CLAHE": Subject.of_filter(machine_vision.clahe)} | ours


def dimmed(rgb: Array) -> Array:
    return cv2.convertScaleAbs(rgb, alpha=1 / 8)


def intrusions(rgb: Array) -> dict[str, tuple[Array, Array]]:
    """For each kind, the frame with it, and where it is."""
    height, width = rgb.shape[:2]
    bars, corners, text, block = (np.zeros((height, width), np.uint8) for _ in range(4))
    bars[:, : width // 8] = bars[:, -width // 8 :] = 1
    corners[:] = np.hypot(*np.ogrid[-height // 2 : height // 2, -width // 2 : width // 2]) > 0.45 * width
    for line, row in (("2031-04-17 11:52:08  DIVE 0412", 0.08), ("DEPTH 1284.6 m  HDG 213  ALT 1.8", 0.95)):
        cv2.putText(text, line, (width // 40, round(row * height)), cv2.FONT_HERSHEY_SIMPLEX, 0.8, (1,), 2)
    block[-height // 4 :, round(0.42 * width) : round(0.58 * width)] = 1
    paints = {"bars": (bars, 0), "corners": (corners, 0), "text": (text, 255), "block": (block, (255, 120, 0))}
    return {
        name: (np.where(where[..., None], np.array(paint, np.uint8), rgb), where)
        for name, (where, paint) in paints.items()
    }


class RobotTests:
    """Each test reads its own folder under ``root``. One that is absent leaves its test out, and is listed."""

    def __init__(self, root: Path, split: str = "val", every: int = 1) -> None:
        self._root, self._split, self._every = root, split, every
        needs: list[tuple[Callable[[Subject], Scores], str]] = [
            (self.intrusions, f"lsui/{split}"),
            (self.dim, f"lsui/{split}"),
            (self.red_fog, f"robot/deep/{split}"),
            (self.air, "open/air"),
            (self.twins, f"robot/deep/{split}"),
            (self.lamps, f"robot/deep/{split}"),
            (self.flicker, "video"),
            (self.charts, "robot/charts"),
            (self.tags, f"robot/deep/{split}"),
            (self.tracks, "robot/sequences"),
            (self.noisy_tags, f"robot/deep/{split}"),
            (self.noisy_tracks, "robot/sequences"),
            (self.seams, "robot/survey"),
            (self.light, "close/stills"),
        ]
        self.tests = [test for test, folder in needs if (root / folder).is_dir()]
        self.absent = sorted({folder for test, folder in needs if test not in self.tests})
        if not self.tests:
            raise RestoreError(
                f"{root} holds none of the folders {', '.join(self.absent)}. See docs/evidence/picture.md."
            )

    def run(self, subject: Subject) -> Scores:
        return {name: float(score) for test in self.tests for name, score in test(subject).items()}

    def intrusions(self, subject: Subject) -> Scores:
        moved = defaultdict(list)
        near = cv2.getStructuringElement(cv2.MORPH_RECT, (2 * _CLEARANCE - 1,) * 2)
        for raw, _ in self._pairs:
            frame = cv2.resize(raw, _INTRUSION_SIZE)
            alone = subject.still(frame)
            for name, (intruded, where) in intrusions(frame).items():
                change = cv2.absdiff(subject.still(intruded), alone)
                moved[name].append(cv2.mean(change, 1 - cv2.dilate(where, near))[:3])
        return {f"{name}_levels": float(np.mean(values)) for name, values in moved.items()}

    def dim(self, subject: Subject) -> Scores:
        scores = [[psnr(subject.still(each), good) for each in (dimmed(raw), raw)] for raw, good in self._pairs]
        return dict(zip(("dim_db", "undimmed_db"), np.mean(scores, axis=0), strict=True))

    def red_fog(self, subject: Subject) -> Scores:
        def fog(raw: Array) -> float:
            pixels = subject.still(dimmed(raw))[::2, ::2].reshape(-1, 3).astype(np.float32)
            brightness = pixels.sum(axis=1)
            return pixels[brightness <= np.percentile(brightness, 5)].mean(axis=0) @ (1, -0.5, -0.5)

        return {"red_fog_levels": float(np.mean([fog(raw) for raw in self._deep.values()]))}

    def air(self, subject: Subject) -> Scores:
        photos = [read_image(path) for path, *_ in split_scenes(self._root / "open/air", held_out=True)]
        return {"air_levels": float(np.mean([cv2.absdiff(subject.still(photo), photo).mean() for photo in photos]))}

    def twins(self, subject: Subject) -> Scores:
        def apart(first: Array, second: Array) -> float:
            return np.abs(np.subtract(cv2.mean(first), cv2.mean(second))).max()

        dives = defaultdict(list)
        for path, frame in self._deep.items():
            dives[path.stem.rpartition("_")[0]].append(frame)
        neighbours = [pair for frames in (*dives.values(), *self._sequences) for pair in pairwise(frames)]
        jumps = [apart(*map(subject.still, pair)) for pair in neighbours if apart(*pair) <= _TWIN_LEVELS]
        return {"twins_levels": float(np.percentile(jumps, 99))} if jumps else {}

    def lamps(self, subject: Subject) -> Scores:
        def unevenness(rgb: Array) -> float:
            middle = cv2.cvtColor(rgb[len(rgb) // 5 : -len(rgb) // 5], cv2.COLOR_RGB2GRAY)
            dark, bright = np.percentile(cv2.resize(middle, (12, 6), interpolation=cv2.INTER_AREA), [10, 90])
            return (bright + 5) / (dark + 5)

        raw, shown = np.median([(unevenness(f), unevenness(subject.still(f))) for f in self._deep.values()], axis=0)
        return {"lamps_ratio": shown / raw}

    def flicker(self, subject: Subject) -> Scores:
        ratios = {}
        for clip in sorted((self._root / "video").glob("*.mp4")):
            stream = subject.stream()
            pairs = ((frame.rgb, stream(frame.rgb, frame.seconds)) for frame in _frames_of(clip))
            means = [(cv2.mean(rgb)[:3], cv2.mean(restored)[:3]) for rgb, restored in pairs]
            raw, shown = np.abs(np.diff(means, 2, axis=0)).mean((0, 2))
            ratios[f"flicker_{clip.stem}"] = shown / raw
        return {"flicker_ratio": float(np.mean(list(ratios.values())))} | ratios if ratios else {}

    def charts(self, subject: Subject) -> Scores:
        folder, angles = self._root / "robot/charts", []
        for name, boxes in json.loads((folder / "grey_boxes.json").read_bytes()).items():
            shown = subject.still(read_image(folder / name))
            patches = np.array([shown[top:bottom, left:right].mean((0, 1)) for left, top, right, bottom in boxes])
            angles.append(np.degrees(np.arctan2(patches.std(axis=1), patches.mean(axis=1))).mean())
        return {"charts_degrees": float(np.mean(angles))}

    def tags(self, subject: Subject) -> Scores:
        return {
            "tags_of_150": machine_vision.tags_found(list(self._deep.values()), lambda clip: subject.still(clip[0]))
        }

    def tracks(self, subject: Subject) -> Scores:
        clips = list(map(subject.clip, self._sequences))
        return {"tracks": machine_vision.surviving_tracks(clips), "orb_inliers": machine_vision.orb_inliers(clips)}

    def noisy_tags(self, subject: Subject) -> Scores:
        frames = list(self._deep.values())
        found = machine_vision.tags_found(frames, lambda clip: subject.clip(clip)[-1], _NOISE, _NOISY_TAG_FRAMES)
        return {"noisy_tags_of_150": found}

    def noisy_tracks(self, subject: Subject) -> Scores:
        random = np.random.default_rng(0)
        noisy = ([machine_vision.with_noise(frame, _NOISE, random) for frame in clip] for clip in self._sequences)
        return {"noisy_tracks": machine_vision.surviving_tracks(list(map(subject.clip, noisy)))}

    def seams(self, subject: Subject) -> Scores:
        photos, overlaps = self._survey
        shown = {"seams": list(map(subject.still, photos)), "seams_locked": subject.survey(photos)}
        return {name: machine_vision.seam_mismatch(pictures, overlaps) for name, pictures in shown.items()}

    def light(self, subject: Subject) -> Scores:
        scores: Scores = {}
        for test in (light.burn, light.night, light.lights, light.contrast):
            scores |= test(self._stills, subject.still)
        return scores | light.passer_by(self._stills, subject.stream)

    def save_sheets(self, shown: dict[str, Subject], folder: Path) -> None:
        """A sheet for each kind of footage: a row for each frame, and a column for each subject."""
        for kind, frames in self._sheet_frames():
            chosen = frames[:: max(len(frames) // _SHEET_FRAMES, 1)][:_SHEET_FRAMES]
            rows = [(" | ".join(shown), [each.still(frame) for each in shown.values()]) for frame in chosen]
            save_sheet(rows, folder / f"{kind}.jpg", across=1)

    def _sheet_frames(self) -> Iterator[tuple[str, list[Array]]]:
        if self.lamps in self.tests:
            yield "deep", list(self._deep.values())
            yield "deep_dimmed", list(map(dimmed, self._deep.values()))
        if self.dim in self.tests:
            frames = [cv2.resize(raw, _INTRUSION_SIZE) for raw, _ in self._pairs]
            yield "dimmed", list(map(dimmed, frames))
            yield (
                "intrusions",
                [each for frame in frames[:: len(frames) // 2 + 1] for each, _ in intrusions(frame).values()],
            )
        if self.light in self.tests:
            yield "stills", self._stills
        for kind in ("faint", "charts", "survey"):
            if (self._root / "robot" / kind).is_dir():
                yield kind, list(map(read_image, find_images(self._root / "robot" / kind)))

    @cached_property
    def _pairs(self) -> list[tuple[Array, Array]]:
        found = find_pairs(self._root / "lsui" / self._split)[:: self._every]
        return [(read_image(raw), read_image(reference)) for raw, reference in found]

    @cached_property
    def _deep(self) -> dict[Path, Array]:
        return {path: read_image(path) for path in find_images(self._root / "robot/deep" / self._split)}

    @cached_property
    def _stills(self) -> list[Array]:
        stills = map(read_image, find_images(self._root / "close/stills"))
        return [light.shrunk_to(still, min(still.shape[1], light.WIDEST)) for still in stills]

    @cached_property
    def _sequences(self) -> list[list[Array]]:
        folders = sorted(path for path in self._root.glob("robot/sequences/*") if path.is_dir())
        return [list(map(read_image, find_images(folder))) for folder in folders]

    @cached_property
    def _survey(self) -> tuple[list[Array], list[machine_vision.Overlap]]:
        photos = list(map(read_image, find_images(self._root / "robot/survey")))
        if not (overlaps := machine_vision.find_overlaps(photos)):
            raise RestoreError(f"No neighbours in {self._root / 'robot/survey'} overlap. Name them in the order taken.")
        return photos, overlaps


def _frames_of(clip: Path) -> Iterator[Frame]:
    """A score from part of a clip could not be compared with others."""
    footage = open_footage(clip)
    try:
        yield from footage.frames()
    except RestoreError as error:
        raise RestoreError(f"{clip} is unreadable. {error}") from None
    if footage.damage:
        raise RestoreError(f"{clip} is damaged ({'; '.join(footage.damage)}). Replace or remove it.")
