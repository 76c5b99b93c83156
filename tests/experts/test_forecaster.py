import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import nnls

from talweg import InputError
from talweg.experts import FixedShare, Forecaster, Hedge, WeightedMajority

RANDOM = np.random.default_rng(0)
TRUTH = 40 + RANDOM.normal(size=2000).cumsum()
POLLS = TRUTH[:, None] + [1.5, -2, 0.5, 6] + RANDOM.normal(size=(2000, 4)) * [1, 1, 2, 1]


def test_it_is_hedge_on_the_tangents():
    record, h = Forecaster(4).run(POLLS[:200], TRUTH[:200]), Hedge(4)
    for polls, truth, forecast in zip(POLLS, TRUTH, record.forecast, strict=False):
        assert forecast == pytest.approx(h.probabilities @ polls)
        h.update((forecast - truth) * polls)
    assert record.bound[-1] == pytest.approx(h.bound)


def test_it_beats_every_expert_and_is_within_its_bound_of_the_best_blend():
    f = Forecaster(4)
    record, errors = f.run(POLLS, TRUTH), POLLS - TRUTH[:, None]
    blend = nnls(np.vstack([errors, np.full(4, 1e6)]), np.append(np.zeros(2000), 1e6))[0]
    least = np.sum((errors @ blend) ** 2) / 2
    assert f.loss == pytest.approx(np.sum((record.forecast - TRUTH) ** 2) / 2)
    assert f.regret == pytest.approx(f.loss - np.sum(errors**2, axis=0).min() / 2)
    assert f.regret < 0 < f.loss - least < min(f.bound, 0.2 * least)


@pytest.mark.parametrize("loss", ["squared", "huber", "quantile"])
@pytest.mark.parametrize("experts", [3, Hedge(3, 0.05), FixedShare(3)], ids=repr)
def test_the_bound_holds_when_each_outcome_is_as_far_as_it_can_be(experts, loss):
    f = Forecaster(experts, loss)
    for polls in np.random.default_rng(0).random((200, 3)) * [1, 5, 10]:
        f.update(polls, 0 if f.predict(polls) > 3 else 6)
        assert f.regret <= f.bound
    assert f.regret > 0


@pytest.mark.parametrize("n", [3, 7])
def test_experts_who_all_agree_are_followed_exactly(n):
    f, same = Forecaster(n), np.tile(POLLS[:, :1], n)
    assert_array_equal(f.predict(same), POLLS[:, 0])
    assert_array_equal(f.run(same, TRUTH).forecast, POLLS[:, 0])
    assert f.regret == f.bound == 0


def test_named_experts_may_not_change_places():
    f, polls = Forecaster(4), pd.DataFrame(POLLS, columns=list("abcd"))
    record = f.run(polls, TRUTH)
    assert_allclose((record.weights * POLLS).sum(axis=1), record.forecast)
    assert f.predict(polls.iloc[0]) == f.predict(POLLS[0])
    for swapped in (polls[list("acbd")], polls.iloc[0][list("acbd")]):
        with pytest.raises(InputError, match="has 'c' where it had 'b'"):
            pickle.loads(pickle.dumps(f)).predict(swapped)


def test_no_rounds_change_nothing():
    f = Forecaster(4)
    f.update(POLLS[:9], TRUTH[:9])
    before = f.rounds, f.loss, f.regret, f.bound
    assert f.run([], []).forecast.size == f.predict([]).size == 0
    assert (9, f.loss, f.regret, f.bound) == before


def test_the_quantile_loss_finds_a_quantile():
    y = np.random.default_rng(0).random(5000)
    f = Forecaster(2, "quantile", quantile=0.9)
    assert f.run(np.tile([0, 1], (5000, 1)), y).forecast[1000:].mean() == pytest.approx(0.9, abs=0.02)


def test_chunks_give_the_same_bits_and_units_do_not_matter():
    whole, f = Forecaster(4).run(POLLS, TRUTH), Forecaster(4)
    for at in range(0, 2000, 70):
        f = pickle.loads(pickle.dumps(f))
        assert_array_equal(f.run(POLLS[at : at + 70], TRUTH[at : at + 70]).forecast, whole.forecast[at : at + 70])
    assert (f.loss, f.regret, f.bound) == (whole.loss[-1], whole.regret[-1], whole.bound[-1])
    assert_allclose(Forecaster(4).run(1e9 * POLLS, 1e9 * TRUTH).forecast, 1e9 * whole.forecast)


@pytest.mark.parametrize(
    ("call", "says"),
    [
        (lambda: Forecaster(WeightedMajority(2)), "Hedge or FixedShare"),
        (lambda: Forecaster(2, "poisson"), "squared, huber, quantile"),
        (lambda: Forecaster(2, "quantile", quantile=2), "quantile"),
        (lambda: Forecaster(4).run(POLLS, TRUTH[1:]), "each of 2000 rounds"),
        (lambda: Forecaster(2).update([1, 2], np.nan), "outcomes is NaN"),
        (lambda: Forecaster(2).predict([1, np.nan]), r"predictions holds NaN in row 1"),
    ],
)
def test_bad_input_is_refused(call, says):
    with pytest.raises(InputError, match=says):
        call()
