"""Learn a team's house style from a few dozen of its own edits."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from uw_restore_core import Restorer
from uw_restore_core.backends.model import load_model
from uw_restore_core.errors import RestoreError
from uw_restore_tools.preview.sheet import save_sheet
from uw_restore_training.adapting.edits import Edit, Edits
from uw_restore_training.adapting.run import FRAME_SIZE, publish, run_folder
from uw_restore_training.adapting.taste import MOST_EDITS, fit_taste
from uw_restore_training.data.folders import squash, to_batch
from uw_restore_training.evaluation.metrics import psnr
from uw_restore_training.evaluation.reports import print_table, save_json
from uw_restore_training.export import export_model, load_network

MIN_EDITS = 10
_HELD_OUT_EVERY, _MAX_HELD_OUT = 6, 24
_LEAST_GAIN = 0.3
"""In dB. Less cannot be seen."""


def adapt_to_edits(edits: Edits, start: str, output: Path) -> str:
    """Write the adapted model and its report, and return the report's verdict."""
    model, network, folder = load_model(start), load_network(start), run_folder(output)
    if len(edits.pairs) < MIN_EDITS:
        raise RestoreError(f"{len(edits.pairs)} edits can be used. Give at least {MIN_EDITS}, and better a few dozen.")
    fitted = folder / "model.onnx"

    def fit(pairs: list[Edit]) -> None:
        chosen = np.linspace(0, len(pairs) - 1, min(len(pairs), MOST_EDITS)).round().astype(int)
        sides = zip(*((pairs[index].raw, pairs[index].edited) for index in chosen), strict=True)
        raws, edited = (to_batch(squash(each, FRAME_SIZE) for each in side) / 255 for side in sides)
        # The user's own pictures narrow nobody's terms, so the result has those of the start.
        export_model(fit_taste(network, raws, edited), model.metadata.get("recipe", ""), fitted, model.terms)

    training, held_out = split_edits(edits.pairs)
    fit(training)
    verdict = _report(held_out, edits, Restorer(start, "onnxruntime"), Restorer(fitted, "onnxruntime"), folder)
    if len(training) < MOST_EDITS:  # Each edit may be the only one from its water.
        fit(edits.pairs)
    publish(fitted, output)
    return verdict


def split_edits(pairs: list[Edit]) -> tuple[list[Edit], list[Edit]]:
    """Those to train on, and those to report on."""
    held = range(_HELD_OUT_EVERY // 2, len(pairs), max(_HELD_OUT_EVERY, -(-len(pairs) // _MAX_HELD_OUT)))
    return [pair for index, pair in enumerate(pairs) if index not in held], [pairs[index] for index in held]


def verdict_on(gains: Sequence[float]) -> str:
    """``gains`` are in dB, one for each held-out photo."""
    mean, better = float(np.mean(gains)), sum(gain > 0 for gain in gains)
    figures = f"{mean:+.1f} dB against your edits, and nearer to them in {better} of {len(gains)} held-out photos"
    if mean < _LEAST_GAIN or 2 * better <= len(gains):
        return f"No gain: {figures}. Keep the starting model, or give more edits in one style."
    return f"A gain: {figures}."


def _report(held_out: list[Edit], edits: Edits, before: Restorer, after: Restorer, folder: Path) -> str:
    shown = [(edit.raw, before(edit.raw), after(edit.raw), edit.edited) for edit in held_out]
    scores = np.array([[psnr(picture, edited) for picture in pictures] for *pictures, edited in shown])
    rows = {name: {"psnr": float(mean)} for name, mean in zip(("raw", "before", "after"), scores.mean(0), strict=True)}
    verdict = verdict_on(scores[:, 2] - scores[:, 1])
    print_table(f"{len(held_out)} photos that were not trained on", rows)
    report = {"held_out_frames": len(held_out), "scores": rows, "verdict": verdict, "left_out": edits.left_out}
    save_json({"format_version": 1, **report}, folder / "report.json")
    captions = [f"{edit.name}: raw, before, after, as edited" for edit in held_out]
    captions[0] = f"{verdict} {captions[0]}"
    save_sheet(list(zip(captions, shown, strict=True)), folder / "report.jpg", across=1)
    return verdict
