import pytest

from uw_restore_core import RestoreError
from uw_restore_core.backends import runtime


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def pretend(processor, parked, package, version):
        (tmp_path / "onnxruntime").mkdir()
        (tmp_path / "onnxruntime/__init__.py").write_text("raise SystemExit('aborted')")
        (tmp_path / f"{package}-{version}.dist-info").mkdir()
        (tmp_path / f"{package}-{version}.dist-info/METADATA").write_text(f"Name: {package}\nVersion: {version}\n")
        (tmp_path / "offline").write_text(f"{parked}\n")
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.delitem(runtime.sys.modules, "onnxruntime", raising=False)
        monkeypatch.setattr(runtime, "_PARKED_CORES", tmp_path / "offline")
        monkeypatch.setattr(runtime.platform, "machine", lambda: processor)

    return pretend


@pytest.mark.parametrize(
    ("package", "version"), [("onnxruntime", "1.19.2"), ("onnxruntime", "1.26.0"), ("onnxruntime_gpu", "1.23.0")]
)
def test_a_release_that_would_abort_is_explained_before_it_is_imported(machine, package, version):
    machine("aarch64", "8-11", package, version)
    with pytest.raises(RestoreError, match=rf"{version} aborts .* cores 8-11 .* pip install"):
        runtime.load_onnxruntime.__wrapped__()


@pytest.mark.parametrize(
    ("processor", "parked", "version"),
    [("aarch64", "8-11", "1.18.1"), ("aarch64", "4", "1.27.0"), ("aarch64", "", "1.23.2"), ("x86_64", "4", "1.23.2")],
)
def test_any_other_is_imported(machine, processor, parked, version):
    machine(processor, parked, "onnxruntime", version)
    with pytest.raises(SystemExit, match="aborted"):
        runtime.load_onnxruntime.__wrapped__()
