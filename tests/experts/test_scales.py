"""Every bound holds from the smallest float up to the largest input, and units change no weight."""

from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_allclose

from talweg.experts import FixedShare, Forecaster, Hedge, WeightedMajority
from talweg.losses import Loss

N, ROUNDS = 3, 300
SCALES = [10.0**power for power in (*range(-323, -295), -250, -200, *range(-165, -148), -100, -20, 0, 20, 80, 98)]
HEDGES = [
    Hedge(N),
    Hedge(N, 1e-200),
    Hedge(N, 0.5),
    Hedge(N, 1e299),
    FixedShare(N),
    FixedShare(N, share=0.01, switches=2),
    FixedShare(N, rate=0.5, switches=1),
]
LOSSES = ["squared", "huber", "quantile"]


def polls(random):
    """Predictions with biases of their own, and the outcomes."""
    truth = random.normal(size=ROUNDS)
    return truth[:, None] + random.uniform(-1, 3, N) + random.normal(size=(ROUNDS, N)) * random.random(), truth


def assert_within_bound(record, case):
    assert np.isfinite(record.regret).all(), case
    assert (record.regret <= record.bound).all(), case


@pytest.mark.parametrize("learner", [*HEDGES, WeightedMajority(N), WeightedMajority(N, beta=0.9)], ids=repr)
def test_a_learner_keeps_its_bound_at_every_scale(learner):
    random = np.random.default_rng(0)
    for scale in SCALES if isinstance(learner, Hedge) else [scale for scale in SCALES if scale <= 1]:
        for _ in range(3):
            losses = random.random((ROUNDS, N)) * random.random(N) * scale
            assert_within_bound(deepcopy(learner).run(losses), scale)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("learner", HEDGES, ids=repr)
def test_a_forecaster_keeps_its_bound_at_every_scale(learner, loss):
    random = np.random.default_rng(1)
    for scale in SCALES:
        predictions, outcomes = polls(random)
        assert_within_bound(Forecaster(learner, loss).run(predictions * scale, outcomes * scale), scale)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("learner", [Hedge(N), FixedShare(N)], ids=repr)
def test_a_forecaster_keeps_its_bound_when_scales_are_mixed(learner, loss):
    random = np.random.default_rng(2)
    for far in 10.0 ** np.arange(12, 19, 0.25):
        predictions, outcomes = polls(random)
        rising = np.sort(random.choice(SCALES, ROUNDS))
        cases = {
            "outcomes far from all the predictions": (predictions, outcomes + far),
            "experts who differ in their last digits": (predictions + far, outcomes + far),
            "both": (predictions + far, outcomes),
            "a scale that rises": (predictions * rising[:, None], outcomes * rising),
        }
        for case, (rows, y) in cases.items():
            assert_within_bound(Forecaster(learner, loss).run(rows, y), (case, far))


@pytest.mark.parametrize("scale", [2.0**-1015, 2.0**-660, 2.0**-530, 2.0**320])
@pytest.mark.parametrize("learner", [Hedge(N), FixedShare(N)], ids=repr)
def test_automatic_rates_ignore_the_unit(learner, scale):
    predictions, outcomes = polls(np.random.default_rng(3))
    plain, scaled = (deepcopy(learner).run(predictions * unit) for unit in (1.0, scale))
    assert_allclose(scaled.probabilities, plain.probabilities, atol=1e-9)
    plain, scaled = (Forecaster(learner, "quantile").run(predictions * unit, outcomes * unit) for unit in (1.0, scale))
    assert_allclose(scaled.weights, plain.weights, atol=1e-9)
    assert scaled.regret[-1] / scale == pytest.approx(plain.regret[-1])


class WrongSlope(Loss):
    def value(self, y, z):
        return (z - y) * (z - y) / 2

    def slope(self, y, z):
        return y - z


def test_regret_is_measured_and_not_merely_clipped_to_the_bound():
    forecaster = Forecaster(2, WrongSlope())
    record = forecaster.run([[0.0, 1.0]] * 100, np.zeros(100))
    assert forecaster.regret == pytest.approx(np.sum(record.forecast**2) / 2)
    assert forecaster.regret > forecaster.bound
