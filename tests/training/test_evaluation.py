import json
import math

import cv2
import numpy as np
import pytest
import torch
from skimage.color import rgb2lab

from uw_restore_core import RestoreError, Restorer
from uw_restore_core.media.reef import render_scene
from uw_restore_training.data.folders import read_image
from uw_restore_training.evaluation import analyses, metrics, monotonicity


def test_psnr_and_ssim_of_two_flat_greys():
    dark, light = (np.full((20, 30, 3), level, np.uint8) for level in (100, 110))
    assert (metrics.psnr(dark, light), metrics.psnr(dark, dark)) == (pytest.approx(20 * np.log10(25.5)), 100)
    assert metrics.ssim(dark, light) == pytest.approx((2 * 100 * 110 + 2.55**2) / (100**2 + 110**2 + 2.55**2))


def test_uciqe_follows_its_paper_on_two_colours():
    colours = np.array([[[200, 40, 40], [20, 60, 90]]], np.uint8)
    lightness, a, b = rgb2lab(colours)[0].T / 100
    chroma = np.hypot(a, b)
    saturation = chroma / np.hypot(chroma, lightness)
    expected = 0.4680 * np.ptp(chroma) / 2 + 0.2745 * np.ptp(lightness) + 0.2576 * saturation.mean()
    assert metrics.uciqe(np.tile(colours, (20, 10, 1))) == pytest.approx(expected, abs=2e-3)


def test_uiqms_parts_follow_their_paper():
    stripes = np.tile(np.array([[[150, 50, 100], [50, 100, 75]]], np.uint8), (20, 10, 1))
    assert metrics.colourfulness(stripes) == pytest.approx(-0.0268 * 25 + 0.1586 * 75)
    assert metrics.contrast(stripes) == pytest.approx(-0.5 * math.log(0.5))
    # A ramp has the same edge strength everywhere but in its border columns, which reflection makes flat.
    ramp = np.tile((10 + 5 * np.arange(30, dtype=np.uint8))[None, :, None], (10, 1, 3))
    assert metrics.sharpness(ramp) == pytest.approx(2 / 3 * math.log(105 / 60))
    parts = [measure(stripes) for measure in (metrics.colourfulness, metrics.sharpness, metrics.contrast)]
    assert metrics.uiqm(stripes) == pytest.approx(np.dot([0.0282, 0.2953, 3.5753], parts))


@pytest.mark.parametrize("shape", [(1, 1, 3), (40, 30, 3)])
def test_a_black_image_has_finite_scores(shape):
    black = np.zeros(shape, np.uint8)
    assert np.isfinite(
        [metrics.psnr(black, black), metrics.ssim(black, black), metrics.uiqm(black), metrics.uciqe(black)]
    ).all()
    assert analyses.match_keypoints(black, black).matches == 0


def test_sift_keeps_its_matches_under_a_tone_change_and_loses_them_when_geometry_breaks():
    raw = cv2.convertScaleAbs(render_scene(640, 360), alpha=3, beta=-200)
    toned, torn = (
        analyses.match_keypoints(raw, cv2.convertScaleAbs(raw, alpha=0.9)),
        analyses.match_keypoints(raw, np.roll(raw, 320, 1)),
    )
    assert toned.inliers > 0.97 * toned.matches > 50
    assert torn.inliers < 0.8 * torn.matches


def test_monotonicity_tells_a_faithful_scorer_from_one_that_peaks_midway():
    pairs = [torch.cat([torch.zeros(3, 4, 4), torch.full((3, 4, 4), 255)]).byte()]

    def reliability(scorer):
        return list(monotonicity.reliability(monotonicity.score_mixtures(scorer, pairs)).values())

    assert reliability(lambda images: images.mean((1, 2, 3))) == [100, 100]
    assert reliability(lambda images: -(images.mean((1, 2, 3)) - 0.6).abs()) == pytest.approx([0, 100 * 6 / 9])


def test_a_scorer_that_only_likes_contrast_is_found_out():
    pairs = [torch.from_numpy(render_scene(64, 64, 0, seed)).permute(2, 0, 1).repeat(2, 1, 1) for seed in range(4)]
    by_contrast = monotonicity.faults_marked_down(lambda images: images.std((2, 3)).mean(1), pairs)
    assert by_contrast["overdone_percent"] == by_contrast["blotched_percent"] == 0
    faithful = monotonicity.faults_marked_down(lambda images: -(images - images[0]).abs().mean((1, 2, 3)), pairs)
    assert list(faithful.values()) == [100] * 4


def test_evaluate_scores_what_restorer_gives_and_draws_every_analysis(command, data, tmp_path):
    command(
        "evaluate", data / "pairs", data / "unlabeled", "--analyses", "--scenes", data / "scenes", "--output", tmp_path
    )
    sets = json.loads((tmp_path / "scores.json").read_text())["sets"]
    raw, reference = (read_image(data / f"pairs/{side}/4.png") for side in ("input", "reference"))
    expected = cv2.PSNR(Restorer("retinex", "onnxruntime")(raw), reference)
    assert sets[str(data / "pairs")]["images"]["input/4.png"]["psnr"] == pytest.approx(expected)
    assert "psnr" not in sets[str(data / "unlabeled")]["mean"] and "ssim" in sets["synthetic"]["mean"]
    drawn = {path.stem for path in next(tmp_path.glob("1_*")).iterdir()}
    assert drawn == {"sheet", "sift", "cielab", "edges", "reflectance_illumination"}


def test_another_methods_outputs_are_scored_with_any_pyiqa_metric(command, data, tmp_path):
    pytest.importorskip("pyiqa", reason="pyiqa is an optional extra")
    command("evaluate", data / "pairs", "--outputs", data / "pairs/input", "--metric", "psnr", "--output", tmp_path)
    (scores,) = json.loads((tmp_path / "scores.json").read_text())["sets"].values()
    assert (
        scores["mean"]["psnr"] == scores["mean"]["input_psnr"] == pytest.approx(scores["mean"]["pyiqa_psnr"], abs=1e-3)
    )


def test_outputs_of_another_size_are_refused(command, data):
    with pytest.raises(RestoreError, match="is 96x64"):
        command("evaluate", data / "pairs", "--outputs", data / "unlabeled")
