from fractions import Fraction

import numpy as np
import pytest

from talweg.tabular.features.profiles import RunningMoments


@pytest.mark.parametrize("scale", [1e-300, 1e-200, 1.0, 1e90])
@pytest.mark.parametrize("centre", [0.0, 1e6])
@pytest.mark.parametrize("cuts", [[], [1, 2, 3], [0, 30, 30, 59]])
def test_batches_give_the_exact_moments_at_any_scale(scale, centre, cuts):
    rng = np.random.default_rng(0)
    values = (centre + 1 + rng.normal(size=60)) * scale
    weights = 10 ** rng.uniform(-6, 6, 60)
    moments = RunningMoments()
    for some, their_weights in zip(np.split(values, cuts), np.split(weights, cuts), strict=True):
        moments.add(some, their_weights)
    pairs = [(Fraction(x) / Fraction(scale), Fraction(w)) for x, w in zip(values, weights, strict=True)]
    total = sum(w for _, w in pairs)
    mean = sum(w * x for x, w in pairs) / total
    variance = sum(w * (x - mean) ** 2 for x, w in pairs) / total
    assert moments.mean / scale == pytest.approx(float(mean), rel=1e-12)
    assert moments.scale(weights.sum()) / scale == pytest.approx(float(variance) ** 0.5, rel=1e-8)


def test_a_constant_has_no_spread_however_it_is_cut():
    moments = RunningMoments()
    for count in 3, 7, 1:
        moments.add(np.full(count, 0.1), np.full(count, 0.3))
    assert (moments.mean, moments.deviation, moments.scale(3.3)) == (0.1, 0.0, 1.0)
