import numpy as np
import pytest

from talweg.kernels.counts import MIN_CODES, code_counts


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32])
@pytest.mark.parametrize("length", [5, MIN_CODES, MIN_CODES + 1])
@pytest.mark.parametrize("levels", [200, 70_000], ids=["few levels", "more levels than early codes can number"])
def test_the_counts_are_those_of_numpy(dtype, length, levels):
    codes = np.random.default_rng(0).integers(200, size=length).astype(dtype)
    assert np.array_equal(code_counts(codes, levels), np.bincount(codes, minlength=levels))
