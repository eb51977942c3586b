"""One detector on raw frames and with several settings, and what to conclude."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import track

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array
from uw_restore_core.restorer import Restorer
from uw_restore_tools.footage import iter_frames
from uw_restore_training.detection.dataset import Dataset
from uw_restore_training.detection.scoring import METRICS, Matches, Scorer, interval, match
from uw_restore_training.detection.setting import RAW, Setting

SHOWN_CONFIDENCE = 0.25
# With fewer, resampling has too little to draw from and its intervals are far too narrow.
_FEWEST_DRAWN = 20


def check_classes(dataset: Dataset, detector_names: Mapping[int, str]) -> None:
    """Labels are matched by number, so a detector with other classes would score nonsense."""
    theirs, ours = ({key: name.casefold() for key, name in names.items()} for names in (detector_names, dataset.names))
    if not (ours.items() <= theirs.items() if dataset.settings.get("names") else ours.keys() == theirs.keys()):
        raise RestoreError(
            f"The detector's classes ({', '.join(list(detector_names.values())[:8])}) are not those of {dataset.path} "
            f"({', '.join(list(dataset.names.values())[:8])}). Use the names and order that it was trained with."
        )


def scenes_of(images: Sequence[Path], pattern: str) -> list[str]:
    """What the pattern finds in each image's name: its first group, or else the whole match."""
    try:
        finder = re.compile(pattern)
    except re.error as error:
        raise RestoreError(f"--scene '{pattern}' is no regular expression: {error}. Try '^[^_]+'.") from None
    scenes = []
    for image in images:
        if not (found := finder.search(image.stem)):
            raise RestoreError(f"--scene '{pattern}' finds nothing in {image.name}. Give one that fits every name.")
        scenes.append(found[1 if found.lastindex else 0] or "")
    return scenes


def detect_all(
    detect: Callable[[Array], Array],
    labelled: Mapping[Path, Array],
    restorers: Mapping[str, Restorer],
    settings: Sequence[Setting],
) -> dict[Setting, list[Matches]]:
    """Per setting, ``RAW`` first, the matches of each image."""
    matches: dict[Setting, list[Matches]] = {setting: [] for setting in (RAW, *settings)}
    console = Console(stderr=True)
    examples = list(labelled.items())
    for image, truth in track(examples, "Detecting", console=console, transient=True, disable=not console.is_terminal):
        (rgb,) = iter_frames(image)
        for setting, results in matches.items():
            results.append(
                match(truth, detect(rgb if setting == RAW else setting.apply(restorers[setting.model], rgb)))
            )
    return matches


def summarise(
    matches: Mapping[Setting, Sequence[Matches]],
    names: Mapping[int, str],
    resamples: int,
    scenes: Sequence[str] | None = None,
) -> dict[str, Any]:
    drawn = (len(set(scenes)), "scenes") if scenes else (len(matches[RAW]), "images")
    scorers = {setting: Scorer(images) for setting, images in matches.items()}
    scores = {setting: scorer.score() for setting, scorer in scorers.items()}
    draws = {setting: scorer.bootstrap(resamples, scenes) for setting, scorer in scorers.items()}
    rows = {}
    for setting, images in matches.items():
        row: dict[str, Any] = setting.in_report()
        for column, metric in enumerate(METRICS):
            row[metric] = {
                "value": float(scores[setting][column]),
                "interval": interval(draws[setting][:, column]),
                "change": float(scores[setting][column] - scores[RAW][column]),
                "change_interval": interval(draws[setting][:, column] - draws[RAW][:, column]),
            }
        changes = [box_changes(before, after) for before, after in zip(matches[RAW], images, strict=True)]
        row["boxes_won"], row["boxes_lost"] = (sum(len(change[side]) for change in changes) for side in (0, 1))
        row["false_alarms"] = sum(len(image.false_alarms(SHOWN_CONFIDENCE)) for image in images)
        row["AP50_by_class"] = {names[label]: float(ap[0]) for label, ap in scorers[setting].per_class().items()}
        rows[setting] = row

    def best_of(tried: Sequence[Setting]) -> tuple[Setting, str]:
        # The best of several looks good by luck more often than one would, so its interval is widened.
        bounds = {key: interval(draws[key][:, 1] - draws[RAW][:, 1], 1 - 0.05 / len(tried)) for key in tried}
        return _recommend({key: score[1] for key, score in scores.items()}, bounds, *drawn)

    _, *tried = matches
    best, advice = best_of(tried)
    # Readers of "results" and "recommended_strength" know of one model, and of no clarity.
    plain = [setting for setting in tried if setting.model == tried[0].model and not setting.look.clarity]
    return {
        "images": len(matches[RAW]),
        "boxes": sum(len(image.truth) for image in matches[RAW]),
        "resamples": resamples,
        "resampled": drawn[1],
        "results": [rows[setting] for setting in (RAW, *plain)],
        "recommended_strength": best_of(plain)[0].look.strength,
        "settings": list(rows.values()),
        "recommended_setting": None if best == RAW else best.in_report(),
        "recommendation": advice,
    }


def box_changes(raw: Matches, restored: Matches) -> tuple[set[int], set[int]]:
    """The labelled boxes that restoration wins, and those it loses."""
    before, after = raw.found(SHOWN_CONFIDENCE), restored.found(SHOWN_CONFIDENCE)
    return after - before, before - after


def _recommend(
    scores: Mapping[Setting, float], bounds: Mapping[Setting, list[float]], count: int, unit: str
) -> tuple[Setting, str]:
    if count < _FEWEST_DRAWN:
        return RAW, f"Keep raw frames for now: {count} {unit} are too few to tell. Label at least {_FEWEST_DRAWN}."
    if better := [setting for setting, (low, _) in bounds.items() if low > 0]:
        best = max(better, key=scores.__getitem__)
        return best, f"Restore at {best}: mAP50-95 rises by {scores[best] - scores[RAW]:.3f}, beyond chance."
    worse = sum(high < 0 for _, high in bounds.values())
    finding = f"mAP50-95 falls with {worse} of {len(bounds)} settings" if worse else "no setting helps beyond chance"
    return RAW, f"Feed this detector raw frames: {finding}. To use restored ones, retrain it with restore-dataset."
