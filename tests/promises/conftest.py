import json
import lzma
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

RELEASES = sorted(Path(__file__).with_name("releases").iterdir())


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request, tmp_path, monkeypatch):
    """What record.py kept of a release, unpacked into the working folder."""
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)
    for packed in tmp_path.glob("*.xz"):
        packed.with_suffix("").write_bytes(lzma.decompress(packed.read_bytes()))
    for archive in tmp_path.glob("*.tar"):
        shutil.unpack_archive(archive, tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return SimpleNamespace(**json.loads(Path("surface.json").read_bytes()), results=dict(np.load("results.npz")))
