import numpy as np
import pytest

from talweg.kernels.codes import MAX_RANGE, MIN_CODES, code_counts, numbered_by_first_use


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32])
@pytest.mark.parametrize("length", [5, 2**16, 2**16 + 1])
@pytest.mark.parametrize("levels", [200, 70_000], ids=["few levels", "more levels than early codes can number"])
def test_the_counts_are_those_of_numpy(dtype, length, levels):
    codes = np.random.default_rng(0).integers(200, size=length).astype(dtype)
    assert np.array_equal(code_counts(codes, levels), np.bincount(codes, minlength=levels))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.int32, np.uint32, np.int64, np.uint64])
@pytest.mark.parametrize("end", ["min", "max"])
def test_integers_are_numbered_as_they_first_occur(dtype, end):
    limits = np.iinfo(dtype)
    low = limits.min if end == "min" else max(limits.min, limits.max - MAX_RANGE + 1)
    values = np.random.default_rng(0).integers(low, min(limits.max, low + MAX_RANGE - 1), MIN_CODES, dtype, True)
    numbers, firsts = numbered_by_first_use(values)
    seen = {}
    assert numbers.tolist() == [seen.setdefault(value, len(seen)) for value in values.tolist()]
    assert values[firsts].tolist() == list(seen)


def test_integers_that_lie_far_apart_are_not_numbered():
    assert numbered_by_first_use(np.arange(MIN_CODES) % 2 * MAX_RANGE) is None
