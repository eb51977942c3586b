import json

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from uw_restore_core import RestoreError, Restorer
from uw_restore_core.backends.model import load_model
from uw_restore_core.media.reef import render_scene
from uw_restore_training.adapting.edits import Edit, Edits, find_edits, mismatch
from uw_restore_training.adapting.style import adapt_to_edits, split_edits, verdict_on
from uw_restore_training.adapting.taste import fit_taste
from uw_restore_training.data.folders import to_batch
from uw_restore_training.export import export_model, load_network


def photo(seed, size=(200, 150)):
    random = np.random.default_rng(seed)
    ground = sum(cv2.resize(random.normal(size=(n, n, 1)), size, interpolation=cv2.INTER_CUBIC) for n in (6, 16, 40))
    return (ground[..., None] * (6, 14, 12) + (40, 130, 140)).clip(0, 255).astype(np.uint8)


def house_style(raw):
    """Warm and bright, unlike any shipped model."""
    return ((raw[..., 1:2] - 130.0) * 1.6 + (205, 165, 105)).clip(0, 255).astype(np.uint8)


def save(picture, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.ascontiguousarray(picture)).save(path, **options)


@pytest.mark.parametrize("seed", range(4))
def test_only_an_edit_of_colour_tone_and_size_passes(seed):
    raw = photo(seed)
    edited = house_style(raw)
    assert mismatch(raw, edited) == mismatch(raw, cv2.resize(edited, (133, 100))) == ""
    straightened = cv2.warpAffine(edited, cv2.getRotationMatrix2D((100, 75), 2, 1.05), (200, 150))
    for changed in (
        edited[6:, 8:],
        edited[:, 40:],
        np.rot90(edited),
        edited[::-1, ::-1],
        edited[:, ::-1],
        straightened,
    ):
        assert "cropped or turned" in mismatch(raw, np.ascontiguousarray(changed))
    assert "another photo" in mismatch(raw, house_style(photo(seed + 100)))


@pytest.mark.parametrize("layout", [("raw", "edited"), ("dive", "dive/edited"), ("dive/raw", "dive")])
def test_edits_are_found_as_editors_name_and_save_them(tmp_path, layout):
    raw, edited = (tmp_path / name for name in layout)
    names = {
        "IMG_1.JPG": "img_1.tif",
        "IMG_2.JPG": "IMG_2-Edit-2.png",
        "card 1/IMG_3.JPG": "IMG_3.jpg",
        "card 2/IMG_3.JPG": "IMG_3 (1).jpg",
        "r\u00e9cif.png": "re\u0301cif.webp",
    }
    for seed, (name, edit) in enumerate(names.items()):
        save(photo(seed), raw / name)
        save(house_style(photo(seed, (400, 300))), edited / edit)
    sideways = Image.Exif()
    sideways[274] = 6
    save(photo(7), raw / "tall.jpg", exif=sideways)
    save(np.rot90(house_style(photo(7)), -1), edited / "tall.png")
    found = find_edits([raw], edited)
    assert found.left_out == {}
    assert sorted(pair.name for pair in found.pairs) == sorted([*names.values(), "tall.png"])
    assert all(cv2.PSNR(house_style(pair.raw), pair.edited) > 30 for pair in found.pairs)


def test_each_edit_that_cannot_be_used_is_named_with_its_reason(tmp_path):
    for seed, name in enumerate("abcd"):
        save(photo(seed), tmp_path / f"raw/{name}.png")
    edits = {"a": photo(0), "a-copy": photo(0), "b": photo(1)[:, 50:], "c": photo(9), "stranger": photo(3)}
    for name, picture in edits.items():
        save(house_style(picture), tmp_path / f"edited/{name}.png")
    (tmp_path / "edited/d.png").write_bytes((tmp_path / "raw/d.png").read_bytes()[:200])
    found = find_edits([tmp_path / "raw"], tmp_path / "edited")
    assert len(found.pairs) == 1
    reasons = " ".join(found.left_out.values())
    assert len(found.left_out) == 5
    assert all(each in reasons for each in ("same photo", "cropped", "another photo", "No photo has its", "be read"))


def test_one_folder_for_both_and_a_missing_one_are_refused(tmp_path):
    save(photo(0), tmp_path / "a.png")
    with pytest.raises(RestoreError, match="own folder"):
        find_edits([tmp_path], tmp_path)
    with pytest.raises(RestoreError, match="absent holds no photos"):
        find_edits([tmp_path], tmp_path / "absent")


@pytest.mark.parametrize(("count", "held"), [(10, 2), (30, 5), (5000, 24)])
def test_some_edits_are_held_out_and_none_is_lost(count, held):
    training, held_out = split_edits(list(range(count)))
    assert len(held_out) == held and sorted(training + held_out) == list(range(count))


@pytest.mark.parametrize(
    ("gains", "says"), [([2, 1, -0.5], "A gain"), ([0.1, 0.2], "No gain"), ([9, -1, -1], "No gain")]
)
def test_the_verdict_is_plain(gains, says):
    assert verdict_on(gains).startswith(says)


@pytest.fixture(scope="module")
def taste():
    raws = [photo(seed, (64, 64)) for seed in range(10)]
    return fit_taste(load_network("open"), to_batch(raws) / 255, to_batch(map(house_style, raws)) / 255)


@pytest.fixture(scope="module")
def styled(taste, tmp_path_factory):
    export_model(taste, "", path := tmp_path_factory.mktemp("styled") / "model.onnx")
    return path


def test_a_style_is_learned_reported_and_keeps_the_terms_of_its_start(command, tmp_path):
    for seed in range(11):
        save(photo(seed), tmp_path / f"raw/{seed}.png")
        save(house_style(photo(seed))[:, 30 * (seed == 10) :], tmp_path / f"edited/{seed}.jpg")
        save(Restorer("retinex")(photo(seed)), tmp_path / f"as_retinex/{seed}.png")

    def adapt(start, edits):
        output = tmp_path / f"{start}.onnx"
        folders = (tmp_path / "raw", "--edited", tmp_path / edits)
        return command("adapt", *folders, "--model", start, "--output", output), output

    printed, model = adapt("open", "edited")
    assert "10.jpg" in printed and "cropped" in printed and "A gain" in printed
    unseen = photo(99)
    before, after = (cv2.PSNR(Restorer(each)(unseen), house_style(unseen)) for each in ("open", model))
    assert after > before + 10
    report = json.loads((tmp_path / "open_adaptation/report.json").read_text())
    assert report["held_out_frames"] == 2 and list(report["left_out"]) == [str(tmp_path / "edited/10.jpg")]
    assert Image.open(tmp_path / "open_adaptation/report.jpg").width > 4 * 256
    assert load_model(model).terms == "commercial"

    printed, model = adapt("retinex", "as_retinex")
    assert "No gain" in printed and load_model(model).terms == "non-commercial"


def test_the_report_is_of_unseen_photos_and_the_model_then_learns_from_them_too(tmp_path):
    """The held-out edits are the only ones from their water, and have a style of their own."""
    pairs = [Edit(f"{seed}", photo(seed), house_style(photo(seed))) for seed in range(12)]
    _, held = split_edits(list(range(12)))
    green = np.array([1, 1, 0.3])
    for seed in held:
        pairs[seed] = Edit(
            f"{seed}", (photo(seed) * green).astype(np.uint8), house_style(photo(seed))[..., ::-1].copy()
        )
    adapt_to_edits(Edits(pairs), "open", tmp_path / "model.onnx")
    reported = json.loads((tmp_path / "model_adaptation/report.json").read_text())["scores"]["after"]["psnr"]
    restore = Restorer(tmp_path / "model.onnx")
    assert np.mean([cv2.PSNR(restore(pairs[seed].raw), pairs[seed].edited) for seed in held]) > reported + 6


@pytest.mark.parametrize("start", ["open", "open-aimnet"])
@torch.no_grad()
def test_edits_that_change_nothing_leave_the_model_as_it_was(start):
    network, raws = load_network(start), to_batch(photo(seed, (64, 64)) for seed in range(6)) / 255
    unseen = to_batch([render_scene(96, 96)]) / 255
    assert (
        fit_taste(network, raws, network.restore(raws)).restore(unseen) - network.restore(unseen)
    ).abs().max() < 1e-3


def test_a_style_holds_in_dim_light_and_beside_an_overlay(styled):
    restore, raw = Restorer(styled), photo(99, (320, 240))
    overlaid = cv2.putText(raw.copy(), "DEPTH 12.5 m", (10, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255, 255, 255), 2)
    assert cv2.absdiff(restore(overlaid), restore(raw))[60:].mean() < 8
    red, green, blue = restore(raw // 8).mean((0, 1))
    assert red > green > blue
    assert np.abs((red, green, blue) - restore(raw).mean((0, 1))).max() < 25


def test_a_styled_model_is_refused_as_a_start(styled):
    with pytest.raises(RestoreError, match="adapted to edits"):
        load_network(styled)


def test_tensorrt_rtx_compiles_a_styled_model(styled):
    rtx = pytest.importorskip("tensorrt_rtx", reason="needs TensorRT-RTX (the rtx extra)")
    from uw_restore_core.gpu.engine import TensorRT
    from uw_restore_core.gpu.supply import build

    assert build(load_model(styled), TensorRT(rtx), "fp16", portable=True)[1:4] == b"trt"
