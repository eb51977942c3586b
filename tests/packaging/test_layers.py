"""Imports point one way, and only commands print."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def nodes(folder, leave_out=None):
    paths = [path for path in (ROOT / folder).rglob("*.py") if path.parent.name != leave_out]
    assert paths
    return [(path.name, node) for path in paths for node in ast.walk(ast.parse(path.read_bytes()))]


def imported(node):
    if isinstance(node, ast.ImportFrom):
        return [f"{node.module}.{alias.name}" for alias in node.names]
    return [alias.name for alias in node.names] if isinstance(node, ast.Import) else []


@pytest.mark.parametrize(
    ("folder", "leave_out", "forbidden"),
    [
        ("uw_restore_core", None, ("uw_restore_tools", "uw_restore_ros", "uw_restore_training")),
        ("uw_restore_core", None, ("rclpy", "rich", "torch", "typer")),
        ("uw_restore_tools", None, ("uw_restore_ros", "uw_restore_training", "rclpy", "torch")),
        ("uw_restore_ros", "demo", ("uw_restore_tools", "uw_restore_training", "uw_restore_ros.demo")),
        ("training", None, ("uw_restore_ros",)),
    ],
)
def test_imports_point_one_way(folder, leave_out, forbidden):
    found = [(file, name) for file, node in nodes(folder, leave_out) for name in imported(node)]
    assert [(file, name) for file, name in found if name.startswith(forbidden)] == []


@pytest.mark.parametrize("folder", ["uw_restore_core", "uw_restore_tools/bags"])
def test_the_core_and_the_storage_readers_never_print(folder):
    assert [file for file, node in nodes(folder) if isinstance(node, ast.Name) and node.id in ("print", "say")] == []


@pytest.mark.parametrize("folder", ["uw_restore_core", "uw_restore_tools"])
def test_what_windows_lacks_is_used_in_one_place(folder):
    modules = ("resource", "fcntl", "pwd", "grp", "termios")
    calls = re.compile(r"os\.(p(read|write)|posix_|sched_|.*fork|fdatasync|get.*id$|uname|statvfs|sysconf|killpg|nice)")
    found = {
        file
        for file, node in nodes(folder)
        if any(name.split(".")[0] in modules for name in imported(node))
        or (isinstance(node, ast.Attribute) and calls.match(ast.unparse(node)) and node.attr != "getpid")
    }
    assert found <= {"operating_system.py"}
