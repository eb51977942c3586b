import ctypes

import pytest

from uw_restore_core.rendering import fused


@pytest.fixture(params=[0, 256, 512], ids=["baseline", "avx2", "avx512"])
def kernels(request):
    """The C kernels, in every version that this processor can run. On Arm the baseline is NEON."""
    if not fused.available():
        pytest.skip("uw_restore was installed without a C compiler")
    most_bits = ctypes.c_int.in_dll(fused.library(), "uw_restore_most_bits")
    most_bits.value = request.param
    request.addfinalizer(lambda: setattr(most_bits, "value", 512))
    if fused.library().uw_restore_vector_bits() < request.param:
        pytest.skip("this processor lacks those vectors")
