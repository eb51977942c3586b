import importlib.util
import json
import os
import shlex
import socket
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import typer
import yaml
from PIL import Image
from typer.testing import CliRunner

from uw_restore_core import Look, RestoreError, Restorer
from uw_restore_core.media.reef import render_scene
from uw_restore_training.detection.commands import compare_detector, restore_dataset
from uw_restore_training.detection.comparison import check_classes, scenes_of, summarise
from uw_restore_training.detection.dataset import label_path, read_dataset
from uw_restore_training.detection.detector import Detector, import_ultralytics
from uw_restore_training.detection.picture import LOST, WON, draw_changes
from uw_restore_training.detection.scoring import IOU_THRESHOLDS, Scorer, match
from uw_restore_training.detection.setting import RAW, Setting, candidates

BOX = np.array([[0, 0.25, 0.25, 0.75, 0.75]])
STILL_DEFAULTS = Look().in_effect(locked=False, still=True)
HIT, MISS = match(BOX, np.array([[*BOX[0], 0.9]])), match(BOX, np.empty((0, 6)))


def run(command, *arguments):
    app = typer.Typer()
    app.command()(command)
    options = ["--model", "retinex", "--backend", "onnxruntime"]
    result = CliRunner().invoke(app, [*options, *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def data(tmp_path):
    for split in ("train", "val"):
        for kind in ("images", "labels"):
            (tmp_path / "set" / kind / split).mkdir(parents=True)
        for index in range(3):
            Image.fromarray(render_scene(64, 64, index)).save(tmp_path / f"set/images/{split}/{index}.png")
        for index in range(2):  # The third is a background image.
            (tmp_path / f"set/labels/{split}/{index}.txt").write_text("0 0.5 0.5 0.5 0.5\n")
    (tmp_path / "set/data.yaml").write_text("train: images/train\nval: images/val\nnames: [urchin]\n")
    return tmp_path / "set/data.yaml"


@pytest.fixture
def ultralytics(tmp_path, monkeypatch):
    attempts = []

    def refuse(*arguments):
        attempts.append(arguments)
        raise OSError("no network in tests")

    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    if not importlib.util.find_spec("ultralytics"):
        pytest.skip("needs the yolo extra")
    yield import_ultralytics()
    assert not attempts


@pytest.mark.parametrize("with_raw", [False, True])
def test_restore_dataset_keeps_labels_and_leaves_the_source_alone(data, tmp_path, with_raw):
    before = contents(data.parent)
    run(restore_dataset, data, tmp_path / "out", *["--with-raw"] * with_raw)
    assert contents(data.parent) == before
    source, copy = read_dataset(data), read_dataset((tmp_path / "out").rename(tmp_path / "moved"))
    assert copy.names == {0: "urchin"}
    assert (len(copy.images("train")), len(copy.images("val"))) == (6 if with_raw else 3, 3)
    restorer = Restorer("retinex", "onnxruntime")
    for image in copy.images("train") + copy.images("val"):
        original = data.parent / "images/train" / image.name
        raw = np.asarray(Image.open(original))
        assert np.array_equal(Image.open(image), raw if image.parent.name == "raw" else restorer(raw))
        assert np.array_equal(copy.boxes(image), source.boxes(original))
        assert label_path(image).exists() == (image.stem != "2")


def deployed_by(text):
    """The parameters that the printed launch command gives the node."""
    command = shlex.split(text[text.index("ros2 launch") :])
    assert command[:4] == ["ros2", "launch", "uw_restore", "enhance.launch.py"]
    with open(command[-1].removeprefix("params_file:="), "rb") as file:
        return yaml.safe_load(file)["/**"]["ros__parameters"]


def test_the_parameter_file_of_a_restored_set_makes_its_very_images(data, tmp_path):
    mask = tmp_path / "grüne 'maske': #1.png"
    Image.fromarray(np.tile(np.repeat(np.uint8([0, 255]), [16, 48]), (64, 1))).save(mask)
    settings = ["--model", "auto", "--strength", 0.8, "--clarity", 1, "--mask", mask]
    parameters = deployed_by(run(restore_dataset, data, tmp_path / "my $set", *settings))
    usual = Restorer("auto", "onnxruntime").model_name
    assert parameters == STILL_DEFAULTS | {"model": usual, "strength": 0.8, "clarity": 1.0, "mask": str(mask)}
    assert isinstance(parameters["clarity"], float)  # ROS refuses an integer.
    restored = Restorer(**parameters)(np.asarray(Image.open(data.parent / "images/val/1.png")))
    assert np.array_equal(Image.open(tmp_path / "my $set/images/val/1.png"), restored)


def test_every_model_and_clarity_is_a_candidate():
    tried = candidates(["retinex", "open"], [1.0, 0.5, 0.0], [1.0])
    assert [look for model, look in tried if model == "retinex"] == [Look(0.5), Look(1), Look(0.5, 1), Look(1, 1)]
    assert [look for model, look in tried if model == "open"] == [Look(1, 0), Look(1, 1)]


def test_a_gain_from_clarity_is_recommended_but_is_no_recommended_strength():
    raw, clearer = [HIT] * 10 + [MISS] * 30, [HIT] * 30 + [MISS] * 10
    summary = summarise({RAW: raw, Setting("open"): raw, Setting("open", Look(1, 1)): clearer}, {0: "urchin"}, 200)
    assert summary["recommended_setting"] == {"model": "open", "strength": 1, "clarity": 1}
    assert (summary["recommended_strength"], len(summary["results"]), len(summary["settings"])) == (0, 2, 3)


def test_restore_dataset_leaves_no_partial_set_and_replaces_nothing(data, tmp_path):
    with pytest.raises(RestoreError, match="exists already"):
        run(restore_dataset, data, data.parent)
    with pytest.raises(RestoreError, match="among the data set's images"):
        run(restore_dataset, data, data.parent / "images/val/out")
    os.truncate(data.parent / "images/val/1.png", 200)
    with pytest.raises(RestoreError, match="no copy was written"):
        run(restore_dataset, data, tmp_path / "out")
    assert os.listdir(tmp_path) == ["set"]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffval: images/val\r\nnames:\r\n  0: urchin\r\n",
        "val: ../images/val\nnc: 1\nnames: ['urchin']\n",
        "path: images\nval: [val]\nnames: {'0': urchin}\n",
        "val: images\\val\nnames: [urchin]\n",
        "val: list.txt\nnames: [urchin]\n",
        "path: None\nval: images/val\ntest: None\nnames: [urchin]\n",
        "# gr\udcfcn \x1a\nvalidation: images/val\nnames: [urchin]\n",
        "path: /content/set\nval: images/val\nnames: [urchin]\n",
    ],
)
def test_data_files_as_people_and_tools_write_them(data, text):
    expected = read_dataset(data).images("val")
    (data.parent / "list.txt").write_text("./images/val/0.png\r\n./images/val/1.png\n\nimages/val/2.png")
    data.write_text(text, encoding="utf-8", errors="surrogateescape")
    assert (read_dataset(data).images("val"), read_dataset(data).names) == (expected, {0: "urchin"})


@pytest.mark.parametrize("start", ["..", ".", "urchins-1", "/content/urchins-1", "C:\\Users\\me\\urchins-1"])
@pytest.mark.parametrize("test_folder", ["", "test/images"])
def test_a_roboflow_export_without_test_images_is_restored(tmp_path, caplog, start, test_folder):
    export = tmp_path / "renamed"
    for folder in ("train/images", "train/labels", "valid/images", "valid/labels", test_folder):
        (export / folder).mkdir(parents=True, exist_ok=True)
    for split in ("train", "valid"):
        Image.fromarray(render_scene(64, 64)).save(export / split / "images/a_jpg.rf.01.jpg")
        (export / split / "labels/a_jpg.rf.01.txt").write_text("0 0.5 0.5 0.5 0.5")
    entries = f"train: {start}/train/images\nval: {start}/valid/images\ntest: {start}/test/images\n"
    (export / "data.yaml").write_text(entries + "nc: 1\nnames: ['urchin']\nroboflow:\n  license: CC BY 4.0\n")
    run(restore_dataset, export, tmp_path / "out")
    copy = read_dataset(tmp_path / "out")
    assert copy.splits == ["train", "val"] and "'test' split" in caplog.text
    assert [boxes.tolist() for split in copy.splits for boxes in copy.labelled(split).values()] == [BOX.tolist()] * 2
    assert copy.settings["roboflow"] == {"license": "CC BY 4.0"}


def test_a_missing_split_that_training_needs_is_refused(data, tmp_path):
    data.write_text("train: images/train\nval: ../valid/images\nnames: [urchin]\n")
    with pytest.raises(RestoreError, match="valid/images, which does not exist"):
        run(restore_dataset, data, tmp_path / "out")


@pytest.mark.parametrize("count", ["2", "'2'", "2.0"])
def test_classes_may_be_counted_rather_than_named(data, count):
    data.write_text(f"val: images/val\nnc: {count}\n")
    assert read_dataset(data).names == {0: "class_0", 1: "class_1"}
    check_classes(read_dataset(data), {0: "urchin", 1: "scallop"})
    with pytest.raises(RestoreError, match="are not those of"):
        check_classes(read_dataset(data), {0: "person", 1: "bicycle", 2: "car"})


@pytest.mark.parametrize(
    "text", ["path: set\nval: images/val", "path: stored\nval: images/val", "val: from_here.txt", "val: link"]
)
def test_images_and_labels_are_found_where_ultralytics_finds_them(ultralytics, data, tmp_path, monkeypatch, text):
    from ultralytics.data import utils

    monkeypatch.chdir(tmp_path)
    for folder in ("datasets", "configs"):
        (tmp_path / folder).mkdir()
    for module in (utils, ultralytics.utils):
        monkeypatch.setattr(module, "DATASETS_DIR", tmp_path / "datasets")
    (tmp_path / "datasets/stored").symlink_to(data.parent)
    (tmp_path / "configs/link").symlink_to(data.parent / "images/val")
    (tmp_path / "configs/from_here.txt").write_text("".join(f"set/images/val/{index}.png\n" for index in range(3)))
    (tmp_path / "configs/own.yml").write_text(f"{text}\ntrain:\nnames: [urchin]")
    assert os.path.exists(utils.check_det_dataset("configs/own.yml", autodownload=False)["val"])
    labelled = read_dataset(tmp_path / "configs").labelled("val")
    assert list(labelled) == read_dataset(data).images("val")
    assert list(map(len, labelled.values())) == [1, 1, 0]


def test_what_ultralytics_leaves_out_is_left_out_and_named(data, caplog):
    (data.parent / "images/val/empty.jpg").touch()
    (data.parent / "labels/val/1.txt").write_text("0 32 32 16 16")
    (data.parent / "list.txt").write_text("# Tuesday\n./images/train/0.png\n./images/train/deleted.png\n")
    data.write_text("val: [images/val, list.txt]\nnames: [urchin]\n")
    found = [image.relative_to(data.parent / "images").as_posix() for image in read_dataset(data).labelled("val")]
    assert found == ["val/0.png", "val/2.png", "train/0.png"]
    assert all(name in caplog.text for name in ("empty.jpg", "1.txt, line 1", "deleted.png"))


def test_a_format_that_cannot_be_written_becomes_png_and_keeps_its_label(data, tmp_path):
    Image.fromarray(render_scene(64, 64)).save(data.parent / "images/val/0.jp2")
    run(restore_dataset, data, tmp_path / "out")
    assert np.array_equal(read_dataset(tmp_path / "out").labelled("val")[tmp_path / "out/images/val/0.jp2.png"], BOX)


@pytest.mark.parametrize(("shape", "points"), [("[2, 2]", " .1 .1 .9 .9"), ("[1, 3]", " .1 .1 2")])
def test_a_pose_label_counts_as_its_box(data, shape, points):
    data.write_text(f"val: images/val\nnames: [urchin]\nkpt_shape: {shape}\n")
    (data.parent / "labels/val/0.txt").write_text("0 .5 .5 .5 .5" + points)
    assert np.array_equal(read_dataset(data).boxes(data.parent / "images/val/0.png"), BOX)


@pytest.mark.parametrize("text", ["\ufeff0.0\t.5 .5 .5 .5 \r\n\r\n", "0 .25 .25 .75 .3 .5 .75", "0 .5 .5 .5 .5\n" * 2])
def test_labels_as_people_and_tools_write_them(data, text):
    (data.parent / "labels/val/0.txt").write_text(text, encoding="utf-8")
    assert np.array_equal(read_dataset(data).boxes(data.parent / "images/val/0.png"), BOX)


@pytest.mark.parametrize("text", ["1 .5 .5 .5 .5", "0 32 32 16 16", "0 0,5 0,5 0,5 0,5", "0 .5 .5", "0 nan .5 .5 .5"])
def test_a_wrong_label_is_named_by_its_line(data, text):
    (data.parent / "labels/val/0.txt").write_text(f"\n{text}")
    with pytest.raises(RestoreError, match=r"0\.txt, line 2"):
        read_dataset(data).boxes(data.parent / "images/val/0.png")


def noisy_detections(seed, images=12):
    random, result = np.random.default_rng(seed), []
    for _ in range(images):
        corners = random.uniform(0, 0.6, (random.integers(0, 7), 2))
        truth = np.column_stack([random.integers(0, 3, len(corners)), corners, corners + random.uniform(0.2, 0.4)])
        guesses = np.repeat(truth, random.integers(0, 4, len(truth)), axis=0)
        guesses[:, 1:] += random.normal(0, 0.03, (len(guesses), 4))
        guesses[random.random(len(guesses)) < 0.3, 0] = random.integers(0, 4)
        result.append(match(truth, np.column_stack([guesses, random.random(len(guesses))])))
    return result


@pytest.mark.parametrize("seed", range(5))
def test_map_equals_ultralytics_own(ultralytics, seed):
    import torch
    from ultralytics.engine.validator import BaseValidator
    from ultralytics.utils.metrics import ap_per_class, box_iou

    images, hits = noisy_detections(seed), []
    for image in images:
        truth, found = torch.tensor(image.truth), torch.tensor(image.detections)
        validator = SimpleNamespace(iouv=torch.tensor(IOU_THRESHOLDS))
        overlap = box_iou(truth[:, 1:], found[:, 1:5])
        hits.append(BaseValidator.match_predictions(validator, found[:, 0], truth[:, 0], overlap))
    found, truth = (np.concatenate([getattr(image, name) for image in images]) for name in ("detections", "truth"))
    theirs = ap_per_class(np.concatenate(hits), found[:, 5], found[:, 0], truth[:, 0])[5]
    assert theirs.mean() > 0.05
    assert Scorer(images).score() == pytest.approx([theirs[:, 0].mean(), theirs.mean()], abs=1e-9)


def test_a_resample_scores_like_the_repeated_images():
    images, weights = noisy_detections(7), np.array([0, 3, 1, 0, 2, 1, 0, 0, 1, 2, 1, 1])
    repeated = [image for image, count in zip(images, weights, strict=True) for _ in range(count)]
    assert Scorer(images).score(weights) == pytest.approx(Scorer(repeated).score(), abs=2e-3)


def test_resampling_scenes_is_not_fooled_by_repeated_frames():
    scorer = Scorer([HIT] * 60 + [MISS] * 60)
    by_image, by_scene = (scorer.bootstrap(200, scenes)[:, 0].std() for scenes in (None, sorted("abcdef" * 20)))
    assert (by_image, by_scene) == pytest.approx([0.5 / 120**0.5, 0.5 / 6**0.5], rel=0.2)


def test_a_gain_in_two_clips_of_thirty_is_not_recommended_however_many_frames_they_have():
    images = [Path(f"dive_{clip}_{frame}.jpg") for clip in range(30) for frame in range(10)]
    matches = {RAW: [HIT] * 100 + [MISS] * 200, Setting("open"): [HIT] * 120 + [MISS] * 180}
    assert summarise(matches, {0: "urchin"}, 200)["recommended_setting"]
    by_clip = summarise(matches, {0: "urchin"}, 200, scenes_of(images, r"_(\d+)_"))
    assert by_clip["resampled"] == "scenes" and "no setting helps" in by_clip["recommendation"]
    assert (
        "1 scenes are too few" in summarise(matches, {0: "urchin"}, 20, scenes_of(images, "^[^_]+"))["recommendation"]
    )
    for pattern, problem in (("(", "no regular expression"), ("^clip", "finds nothing in dive_0_0.jpg")):
        with pytest.raises(RestoreError, match=problem):
            scenes_of(images, pattern)


def test_the_default_for_a_detector_changes_no_pixel():
    file = Path(__file__).parents[2] / "config/detector.yaml"
    stream = Restorer(backend="onnxruntime", **yaml.safe_load(file.read_bytes())["/**"]["ros__parameters"]).stream()
    noise = np.random.default_rng(0).integers(0, 256, (96, 128, 3), np.uint8)
    for frame in (render_scene(128, 96), render_scene(128, 96, 1), noise, noise // 16):
        assert np.array_equal(stream(frame), frame)


@pytest.mark.parametrize(
    ("raw_hits", "restored_hits", "images", "strength", "wording"),
    [
        (10, 25, 40, 1.0, "Restore at strength 1"),
        (25, 10, 40, 0.0, "falls with 1 of 2"),
        (20, 21, 40, 0.0, "no setting helps"),
        (0, 10, 10, 0.0, "too few"),
    ],
)
def test_restoring_is_recommended_only_beyond_chance(raw_hits, restored_hits, images, strength, wording):
    raw, restored = ([HIT] * hits + [MISS] * (images - hits) for hits in (raw_hits, restored_hits))
    summary = summarise({RAW: raw, Setting("open", Look(0.5)): raw, Setting("open"): restored}, {0: "urchin"}, 200)
    assert summary["recommended_strength"] == strength and wording in summary["recommendation"]
    _, same, changed = summary["results"]
    assert same["mAP50"]["change_interval"] == [0, 0]  # Paired: the same images are drawn for both.
    assert changed["mAP50"]["value"] == pytest.approx(restored_hits / images, abs=0.011)
    assert changed["boxes_won"] - changed["boxes_lost"] == restored_hits - raw_hits


@pytest.mark.parametrize(("raw", "restored", "shown", "absent"), [(MISS, HIT, WON, LOST), (HIT, MISS, LOST, WON)])
def test_the_picture_marks_boxes_won_and_lost(data, raw, restored, shown, absent):
    panels = draw_changes(read_dataset(data).images("val")[:1], [raw], [restored], lambda rgb: rgb, "")[64:]
    assert tuple(panels[140, 280]) == shown
    assert not (panels == absent).all(axis=2).any()


def write_onnx_detector(path, threshold, sign):
    """It finds the labelled box when the picture's mean red is on one side of the threshold."""
    import onnx

    model = onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["": 17]>
        detector (float[1,3,64,64] images) => (float[1,5,8] output0)
        <int64[1] first = {{0}}, float threshold = {{{threshold:.6f}}}, float slope = {{{sign * 1e5:.1f}}},
         float[1,4,1] box = {{32,32,32,32}}, int64[3] shape = {{1,5,8}}>
        {{
            channels = ReduceMean<axes = [2, 3], keepdims = 0>(images)
            red = Gather<axis = 1>(channels, first)
            excess = Sub(red, threshold)
            logit = Mul(excess, slope)
            score = Sigmoid(logit)
            column = Unsqueeze(score, first)
            anchor = Concat<axis = 1>(box, column)
            output0 = Expand(anchor, shape)
        }}"""
    )
    metadata = {"names": "{0: 'urchin'}", "imgsz": "[64, 64]", "stride": "32", "batch": "1", "task": "detect"}
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


def test_compare_detector_sees_what_restoration_changes(ultralytics, data, tmp_path, monkeypatch):
    monkeypatch.setattr("uw_restore_training.detection.commands._RESAMPLES", 100)
    scene = render_scene(64, 64)
    for index in range(20):
        Image.fromarray(scene).save(data.parent / f"images/val/{index}.png")
        (data.parent / f"labels/val/{index}.txt").write_text("0 0.5 0.5 0.5 0.5")
    raw, restored = (rgb[..., 0].mean() / 255 for rgb in (scene, Restorer("retinex", "onnxruntime")(scene)))
    detector = write_onnx_detector(tmp_path / "red.onnx", 0.3 * raw + 0.7 * restored, np.sign(restored - raw))
    before = contents(data.parent)

    text = run(
        compare_detector,
        detector,
        data,
        "--output",
        tmp_path / "out",
        "--strength",
        1,
        "--strength",
        0.4,
        "--scene",
        ".+",
    )
    report = json.loads((tmp_path / "out/comparison.json").read_text())
    assert [(row["strength"], row["boxes_won"]) for row in report["results"]] == [(0, 0), (0.4, 0), (1, 20)]
    assert [row["mAP50-95"]["value"] for row in report["results"]] == pytest.approx([0, 0, 0.995])
    assert "Restore at strength 1" in text and report["resampled"] == "scenes"
    assert deployed_by(text) == STILL_DEFAULTS | {"model": "retinex", "strength": 1.0, "clarity": 0.0, "mask": ""}
    assert Image.open(tmp_path / "out/boxes.png").width == 1120
    assert contents(data.parent) == before
    with pytest.raises(RestoreError, match="--overwrite"):
        run(compare_detector, detector, data, "--output", tmp_path / "out")

    blind = write_onnx_detector(tmp_path / "blind.onnx", 2, 1)
    again = ["--output", tmp_path / "out", "--overwrite", "--model", "auto", "--strength", 1, "--clarity", 0]
    assert "ros2 launch" not in run(compare_detector, blind, data, *again)
    report = json.loads((tmp_path / "out/comparison.json").read_text())
    assert sorted(row["model"] for row in report["settings"]) == ["", "open", "open-aimnet"]
    assert not (tmp_path / "out/detector_feed.yaml").exists()


def test_pt_weights_load_and_other_classes_are_refused(ultralytics, data, tmp_path):
    ultralytics.YOLO("yolov8n.yaml").save(tmp_path / "coco.pt")
    with pytest.raises(RestoreError, match=r"classes \(0, 1, .* are not those of"):
        run(compare_detector, tmp_path / "coco.pt", data, "--image-size", 64, "--output", tmp_path / "out")


def test_weights_cannot_run_code_and_missing_ones_are_not_fetched(ultralytics, tmp_path):
    import torch

    class MakesAFolder:
        def __reduce__(self):
            return os.makedirs, (str(tmp_path / "ran"),)

    torch.save({"model": MakesAFolder()}, tmp_path / "odd.pt")
    with pytest.raises(RestoreError, match="cannot be run"):
        Detector(tmp_path / "odd.pt")
    assert not (tmp_path / "ran").exists()
    with pytest.raises(RestoreError, match=r"not a \.pt or \.onnx file"):
        Detector(tmp_path / "yolov8n.pt")


def test_a_file_that_is_no_picture_is_still_refused_in_words_beside_ultralytics(ultralytics):
    with pytest.raises(RestoreError, match="cannot be read"):
        Restorer(mask=__file__)
