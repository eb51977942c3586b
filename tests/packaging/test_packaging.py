"""What pip and colcon really install, built from a copy of the checkout."""

import importlib.util
import os
import re
import runpy
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from xml.etree import ElementTree

import cv2
import pytest
from packaging.requirements import Requirement

from uw_restore_core.media.reef import render_scene

ROOT = Path(__file__).parents[2]
PACKAGES = ("uw_restore_core", "uw_restore_tools", "uw_restore_ros", "training/uw_restore_training")
C_SOURCES = (".c", ".h")
LEFTOVERS = ("__pycache__", "*.so", "*.egg-info")
CLEAN = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


@pytest.fixture
def source(tmp_path):
    copy = tmp_path / "src/uw_restore"
    for folder in (*PACKAGES, "config", "launch", "resource"):
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns(*LEFTOVERS))
    for file in ("LICENSE", "MANIFEST.in", "package.xml", "pyproject.toml", "setup.cfg", "setup.py"):
        shutil.copy(ROOT / file, copy)
    return copy


@pytest.fixture
def declared(monkeypatch):
    arguments = {}
    monkeypatch.setattr(pytest.importorskip("setuptools"), "setup", arguments.update)
    monkeypatch.chdir(ROOT)
    runpy.run_path("setup.py")
    return arguments


def run(*command, cwd, **environment):
    result = subprocess.run(command, cwd=cwd, env=CLEAN | environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def requirement_lines(name):
    return [line for line in (ROOT / f"requirements/{name}.txt").read_text().splitlines() if not line.startswith("#")]


def pip_install(source, target, **environment):
    options = ["--no-deps", "--no-build-isolation", "--no-index", "--no-compile", "--target", target]
    run(sys.executable, "-m", "pip", "install", *options, source, cwd=target.parent, **environment)


def locate(module, folder, site):
    script = f"import importlib.util; print(importlib.util.find_spec('{module}').origin)"
    return run(sys.executable, "-c", script, cwd=folder, PYTHONPATH=site)


def enhance(executable, folder, site):
    """Restore a photo with the package in ``site``, not the checkout's, and return what was printed."""
    cv2.imwrite(str(folder / "in.png"), render_scene(64, 48))
    assert locate("uw_restore_core", folder, site).startswith(str(folder))
    output = run(executable, "enhance", "in.png", "out.png", "--backend", "onnxruntime", cwd=folder, PYTHONPATH=site)
    assert cv2.imread(str(folder / "out.png")).shape == (48, 64, 3)
    return output


def test_the_two_manifests_agree(declared):
    manifest = ElementTree.parse(ROOT / "package.xml")
    for field in ("name", "version", "description", "license"):
        assert manifest.findtext(field) == declared[field]
    assert run(sys.executable, "-m", "uw_restore_tools", "--version", cwd=ROOT) == f"uw_restore {declared['version']}\n"


def test_the_robot_gets_every_requirement_but_the_systems(declared):
    lines = [line for name in ("robot", "onnxruntime") for line in requirement_lines(name)]
    left_out = {re.split("[>=]", line)[0] for line in set(declared["install_requires"]) ^ set(lines)}
    assert left_out == {"numpy", "opencv-python-headless"}


@pytest.mark.parametrize(
    ("machine", "python", "allowed"),
    [
        ("aarch64", "3.10", ["1.18.1"]),
        ("aarch64", "3.12", ["1.27.0", "1.32.0"]),
        ("x86_64", "3.10", ["1.18.1", "1.19.2", "1.23.2", "1.26.0", "1.27.0", "1.32.0"]),
    ],
)
def test_arm_gets_no_onnx_runtime_that_aborts_on_parked_cores(machine, python, allowed):
    environment = {"platform_machine": machine, "python_version": python}
    requirements = map(Requirement, requirement_lines("onnxruntime"))
    (chosen,) = (each for each in requirements if each.marker.evaluate(environment))
    assert list(chosen.specifier.filter(["1.18.1", "1.19.2", "1.23.2", "1.26.0", "1.27.0", "1.32.0"])) == allowed


def test_a_source_archive_installs_every_file_and_restores(source, tmp_path):
    run(sys.executable, "setup.py", "sdist", "--formats=tar", cwd=source)
    (archive,) = (source / "dist").iterdir()
    with tarfile.open(archive) as contents:
        assert any(name.endswith("/LICENSE") for name in contents.getnames())
    site = tmp_path / "site"
    pip_install(archive, site)
    for package in map(source.joinpath, PACKAGES):
        shipped = [path.relative_to(package.parent) for path in package.rglob("*.*") if path.suffix not in C_SOURCES]
        assert [path for path in shipped if not (site / path).exists()] == []
    assert {path.name for path in (site / "bin").iterdir()} == {"uw-restore", "uw-restore-train", "enhance_node"}
    assert "without its C kernel" not in enhance(site / "bin/uw-restore", tmp_path, site)


def test_without_a_compiler_it_installs_and_says_it_is_slower(source, tmp_path):
    site = tmp_path / "site"
    pip_install(source, site, CC="false")
    assert not list(site.rglob("*.so"))
    # An editable install of the checkout would otherwise lend its own kernel.
    (site / "sitecustomize.py").write_text(
        "import sys\nsys.meta_path[:] = [f for f in sys.meta_path if 'uw_restore' not in getattr(f, '__module__', '')]"
    )
    assert "without its C kernel" in enhance(site / "bin/uw-restore", tmp_path, site)


@pytest.mark.skipif(not importlib.util.find_spec("colcon_ros"), reason="needs colcon-common-extensions")
@pytest.mark.parametrize("options", [[], ["--symlink-install"]], ids=["copy", "symlink"])
def test_colcon_builds_a_ros_package(source, tmp_path, options):
    run(sys.executable, "-m", "colcon", "build", *options, cwd=tmp_path)
    prefix = tmp_path / "install/uw_restore"
    assert (prefix / "share/ament_index/resource_index/packages/uw_restore").exists()
    assert os.access(prefix / "lib/uw_restore/enhance_node", os.X_OK)
    for path in (*source.glob("launch/*"), *source.glob("config/*"), source / "package.xml"):
        assert (prefix / "share/uw_restore" / path.relative_to(source)).exists()

    site = run("bash", "-c", 'source install/local_setup.bash && printf %s "$PYTHONPATH"', cwd=tmp_path)
    assert "without its C kernel" not in enhance(prefix / "lib/uw_restore/uw-restore", tmp_path, site)
    for module in ("uw_restore_core._fused", "uw_restore_ros", "uw_restore_training"):
        assert locate(module, tmp_path, site).startswith(str(tmp_path))
