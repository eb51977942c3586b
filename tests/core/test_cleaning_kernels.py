"""The cleaner's C kernels against the definition, with random weights, so that every input and output counts."""

import numpy as np
import pytest

from uw_restore_core.rendering import fused_cleaning
from uw_restore_core.rendering.fused_cleaning import FusedCleaning
from uw_restore_core.rendering.plain_cleaning import PlainCleaning

from ..cleaning_cases import CASES, assert_alike, clean, copy_body, frames, random_cleaner


@pytest.mark.parametrize(("size", "kind", "features", "denoise"), CASES)
def test_every_size_and_kind_of_frame_is_cleaned_as_defined(kernels, size, kind, features, denoise):
    cleaner, clip = random_cleaner(features), frames(*size, kind)
    ours = clean(FusedCleaning(cleaner, copy_body, *size), clip, denoise)
    assert_alike(ours, clean(PlainCleaning(cleaner, copy_body), clip, denoise))


def test_the_number_of_cores_does_not_change_the_pixels(monkeypatch):
    cleaner, clip, results = random_cleaner(16), frames(700, 500, "rgb"), []
    for cores in (1, 4):
        monkeypatch.setattr(fused_cleaning, "usable_cores", lambda cores=cores: cores)
        results.append(clean(FusedCleaning(cleaner, copy_body, 700, 500), clip, 1.0))
    assert np.array_equal(*results)


def test_wild_weights_and_flow_stay_inside_the_buffers(kernels):
    cleaning, clip = FusedCleaning(random_cleaner(16, scale=1e4), copy_body, 70, 40), frames(70, 40, "rgb")
    for flow in (1e30, -1e30, np.nan):
        assert clean(cleaning, clip, 1.0, most_flow=flow).shape == (3, 40, 70, 3)
