import cv2
import numpy as np
import pytest

from uw_restore_core import RestoreError, Restorer
from uw_restore_core.backends.model import SHIPPED_MODELS, load_model, model_path
from uw_restore_core.frame import Frame
from uw_restore_core.media.reef import render_scene

onnx = pytest.importorskip("onnx", reason="these tests write model files with the onnx package")


def write_model(path, version="1", gain=2.0, gain_shape=(1, 3, 4, 8), offset_shape=(1, 3, 4, 8)):
    """Format version 1 spelled out. Every later release must still run this file."""
    constants = {
        "matrix": np.eye(3, 4)[None, ::-1],
        "gain": np.full(gain_shape, gain),
        "offset": np.full(offset_shape, -0.2),
    }
    describe = lambda name, shape: onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)  # noqa: E731
    nodes = [
        onnx.helper.make_node("Constant", [], [name], value=onnx.numpy_helper.from_array(value.astype(np.float32)))
        for name, value in constants.items()
    ]
    outputs = [describe(name, value.shape) for name, value in constants.items()]
    graph = onnx.helper.make_graph(nodes, "fixed", [describe("thumbnail", (1, 3, 64, 64))], outputs)
    model = onnx.helper.make_model(graph, ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 17)])
    if version:
        onnx.helper.set_model_props(model, {"uw_restore.format_version": version})
    onnx.save(model, path)
    return path


def test_any_file_that_keeps_the_contract_runs(tmp_path):
    raw = render_scene(200, 100) // 3 + 60  # Neither its lights nor its darks need protecting.
    restored = Restorer(write_model(tmp_path / "mine.onnx"), "onnxruntime")(raw)
    assert np.array_equal(restored, (raw[..., ::-1].astype(int) * 2 - 51).clip(0, 255))


@pytest.mark.parametrize("cells", [(24, 24), (64, 64), (16, 100)])
def test_maps_of_any_size_reach_the_picture(tmp_path, cells):
    gain = 2 + np.random.default_rng(0).uniform(-0.2, 0.2, cells)
    path = write_model(tmp_path / "fine.onnx", gain=gain, gain_shape=(1, 3, *cells), offset_shape=(1, 3, *cells))
    raw = render_scene(600, 384) // 4 + 60
    wanted = raw[..., ::-1] * cv2.resize(gain, (600, 384))[..., None] - 51
    assert np.abs(Restorer(path, "onnxruntime")(raw) - wanted).max() < 1
    raw[:60, :60], raw[-60:] = 200, 0  # These need protecting, and the middle does not.
    for clarity in (0, 0.01):
        restored = Restorer(path, "onnxruntime", clarity=clarity, borders=False)(raw)
        assert np.abs(restored - wanted)[140:200, 200:].mean() < 1.5


def by_every_route(model, frame, **look):
    """As a still, and through each way of fitting one matrix to the model's picture."""
    restorer = Restorer(model, "onnxruntime", **look)
    uniform, locked = restorer.stream(), restorer.stream()
    uniform.uniform = locked.locked = True
    return [
        restorer(frame),
        *(stream(frame) for stream in (uniform, uniform, locked, locked)),
        *(each.pixels for each in restorer.group(2)([Frame(frame)] * 2)),
        restorer.apply_matrix(frame, restorer.fit_matrix([frame])),
        restorer.apply_lock(frame, restorer.fit_lock([frame, frame[::-1]])),
    ]


@pytest.mark.parametrize("look", [{}, {"clarity": 0.5, "saturation": 1.2}], ids=["plain", "with clarity"])
@pytest.mark.parametrize("cells", [(1, 1), (16, 16), (24, 24), (64, 64), (16, 100)])
def test_the_size_of_flat_maps_changes_nothing(tmp_path, cells, look):
    paths = [
        write_model(tmp_path / f"{index}.onnx", gain_shape=(1, 3, *each), offset_shape=(1, 3, *each))
        for index, each in enumerate([cells, (32, 32)])
    ]
    frame = render_scene(320, 180) // 3 + 60  # Neither its lights nor its darks need protecting.
    results, wanted = (np.array(by_every_route(path, frame, **look), float) for path in paths)
    assert np.abs(results - wanted).mean(axis=(1, 2, 3)).max() < 0.5


@pytest.mark.parametrize("name", SHIPPED_MODELS)
def test_one_matrix_comes_close_to_each_shipped_models_picture(name):
    frame = render_scene(320, 180) // 3 + 60
    still, *fitted = np.array(by_every_route(name, frame), float)
    assert all(np.abs(each - still).mean() < np.abs(frame - still).mean() / 2 for each in fitted)


@pytest.mark.parametrize("name", SHIPPED_MODELS)
def test_shipped_models_stay_inside_what_jetpack_6_takes(name):
    model = onnx.load(model_path(name))
    assert (model.ir_version, [(opset.domain, opset.version) for opset in model.opset_import]) == (8, [("", 17)])
    assert not {node.op_type for node in model.graph.node} & {"TopK", "DeformConv", "RandomNormal", "RandomNormalLike"}
    metadata = load_model(name).metadata
    assert metadata["architecture"] == {"open": "retinex", "open-aimnet": "aimnet"}.get(name, name)
    assert '"optimiser"' in metadata["recipe"]


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"version": "2"}, "Upgrade"),
        ({"version": ""}, "not a uw_restore model"),
        ({"gain_shape": (1, 3, 2, 2)}, "format"),
    ],
)
def test_a_foreign_file_is_explained(tmp_path, changes, complaint):
    with pytest.raises(RestoreError, match=complaint):
        load_model(write_model(tmp_path / "other.onnx", **changes))


def test_a_truncated_file_is_explained(tmp_path):
    (tmp_path / "cut.onnx").write_bytes(model_path("retinex").read_bytes()[:5000])
    with pytest.raises(RestoreError, match=r"cut\.onnx is not a readable"):
        load_model(tmp_path / "cut.onnx")


def test_a_model_that_gives_nan_is_an_error_not_a_black_frame(tmp_path):
    restorer = Restorer(write_model(tmp_path / "nan.onnx", gain=np.nan), "onnxruntime")
    with pytest.raises(RestoreError, match="not finite"):
        restorer(render_scene(64, 64))
