import platform
import shutil
import subprocess
from pathlib import Path

import pytest

from uw_restore_core.rendering import fused

NARROWER_VECTORS = [0, 256] if platform.machine() == "x86_64" else [0]


@pytest.fixture(scope="session", params=["installed", *NARROWER_VECTORS])
def kernels_of_each_width(request, tmp_path_factory):
    if not fused.available():
        pytest.skip("uw_restore was installed without a C compiler")
    if request.param == "installed":
        return fused.library()
    if request.param == fused.library().uw_restore_vector_bits():
        pytest.skip("this processor's widest vectors, which the installed kernels use")
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    sources, library = Path(fused.__file__).with_name("kernels").glob("*.c"), tmp_path_factory.mktemp("c") / "fused.so"
    options = ["-O1", "-shared", "-fPIC", f"-DUW_RESTORE_VECTOR_BITS={request.param}"]
    subprocess.run(["cc", *options, *sources, "-o", library], check=True)
    return fused.bind(str(library))


@pytest.fixture
def kernels(kernels_of_each_width, monkeypatch):
    """The C kernels, in every version that this processor can run."""
    monkeypatch.setattr(fused, "library", lambda: kernels_of_each_width)
