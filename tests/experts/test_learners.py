import copy
import itertools
import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax

from talweg import InputError
from talweg.experts import FixedShare, Hedge, WeightedMajority

N = 5
ANY_LOSS = [
    Hedge(N),
    Hedge(N, 0.1),
    Hedge(N, 30),
    FixedShare(N),
    FixedShare(N, switches=3),
    FixedShare(N, share=0.01, switches=2),
    FixedShare(N, 0.5, 0.02, switches=4),
]
EVERY = [*ANY_LOSS, WeightedMajority(N), WeightedMajority(N, 0.5), WeightedMajority(N, horizon=400)]
LOSSES = np.random.default_rng(0).random((300, N)) ** np.linspace(1, 2, N)


def favourite(p, t):
    return p == p.max() if np.ptp(p) else np.arange(len(p)) == 0


def heavier_half(p, t):
    order = np.argsort(-p)
    return np.isin(np.arange(len(p)), order[: np.searchsorted(p[order].cumsum(), 0.5) + 1])


def all_but_the_outsider(p, t):
    return np.arange(len(p)) != p.argmin()


def lull_and_betray(p, t):
    return np.arange(len(p)) != int(math.log(t + 1, 3)) % len(p)


def all_but_the_first(p, t):
    return np.arange(len(p)) > 0


ADVERSARIES = [favourite, heavier_half, all_but_the_outsider, lull_and_betray, all_but_the_first]


def duel(learner, adversary, rounds, scale=lambda t: 1):
    """Regret counted apart from the learner, and its bound, after each round; and the losses."""
    losses, own, record = [], 0, []
    best = np.zeros((getattr(learner, "switches", 0) + 1, learner.n_experts))
    for t in range(rounds):
        p = learner.probabilities
        losses.append(scale(t) * adversary(p, t).astype(float))
        learner.update(losses[-1])
        own += p @ losses[-1]
        best[1:] = np.minimum(best[1:], best[:-1].min(axis=1, keepdims=True))
        best += losses[-1]
        record.append((own - best.min(), learner.bound, learner.regret))
    regret, bound, claimed = np.transpose(record)
    assert_allclose(claimed, regret, atol=1e-9 * abs(np.array(losses)).max())
    return regret, bound, np.array(losses)


@pytest.mark.parametrize("adversary", ADVERSARIES)
@pytest.mark.parametrize("learner", EVERY, ids=repr)
def test_no_adversary_gets_regret_above_the_bound(learner, adversary):
    regret, bound, _ = duel(copy.deepcopy(learner), adversary, 400)
    assert (regret <= bound).all()


@pytest.mark.parametrize("adversary", ADVERSARIES)
@pytest.mark.parametrize("learner", ANY_LOSS, ids=repr)
def test_nor_with_losses_of_any_sign_and_size(learner, adversary):
    regret, bound, _ = duel(copy.deepcopy(learner), adversary, 150, lambda t: (-1) ** (t // 7) * 1.3 ** (t % 50 - 20))
    assert (regret <= bound).all()


@pytest.mark.parametrize("learner", [Hedge(2), Hedge(2, 0.1), FixedShare(2), WeightedMajority(2, 0.9)], ids=repr)
def test_the_bounds_are_within_reach(learner):
    ratios = [np.divide(*duel(copy.deepcopy(learner), each, 400)[:2]).max() for each in ADVERSARIES]
    assert max(ratios) > 0.45


@pytest.mark.parametrize("adversary", ADVERSARIES)
def test_the_live_bounds_are_no_weaker_than_the_theorems(adversary):
    T, log = np.arange(1, 401), math.log(N)
    assert_allclose(duel(Hedge(N, 0.2), adversary, 400)[1], log / 0.2 + 0.2 * T / 8)
    assert (duel(Hedge(N), adversary, 400)[1] <= np.sqrt(T * log) + 4 / 3 * log + 2).all()
    assert_allclose(duel(WeightedMajority(N), adversary, 400)[1], 2 * np.sqrt(T * log))
    _, bound, losses = duel(WeightedMajority(N, 0.75), adversary, 400)
    best = losses.cumsum(axis=0).min(axis=1)
    assert_allclose(best + bound, log / 0.25 + 1.25 * best)


@pytest.mark.parametrize("horizon", [None, 20_000])
def test_weighted_majority_takes_the_root_of_the_whole_fraction(horizon):
    T, losses = 20_000, np.tile(np.arange(10) > 0, (20_000, 1))
    right, misprinted = WeightedMajority(10, horizon=horizon), WeightedMajority(10, 1 - math.sqrt(math.log(10)) / T)
    right.update(losses)
    misprinted.update(losses)
    assert right.regret <= right.bound <= 2 * math.sqrt(T * math.log(10)) + 1e-9 < 15_000 < misprinted.regret


def test_fixed_rates_follow_their_formulas():
    totals = np.vstack([np.zeros(N), LOSSES.cumsum(axis=0)[:-1]])
    assert_allclose(Hedge(N, 0.3).run(LOSSES).probabilities, softmax(-0.3 * totals, axis=1))
    falling = np.maximum(0.5, 1 - np.sqrt(math.log(N) / np.arange(1, 301)))[:, None]
    for settings, beta in (({"beta": 0.8}, 0.8), ({"horizon": 300}, falling[-1]), ({}, falling)):
        weights = beta**totals
        assert_allclose(WeightedMajority(N, **settings).run(LOSSES).probabilities, weights / weights.sum(1)[:, None])
    p = np.full(N, 1 / N)
    for played, loss in zip(FixedShare(N, 2, 0.05).run(LOSSES).probabilities, LOSSES, strict=True):
        assert_allclose(played, p)
        p = 0.95 * softmax(np.log(p) - 2 * loss) + 0.05 / N


def test_the_default_is_adahedge():
    history, gaps = Hedge(N).run(LOSSES), LOSSES[0].mean() - LOSSES[0].min()
    for t in range(1, len(LOSSES)):
        rate = math.log(N) / gaps
        p = softmax(-rate * LOSSES[:t].sum(axis=0))
        gaps += p @ LOSSES[t] + logsumexp(-rate * LOSSES[t], b=p) / rate
        assert_allclose(history.probabilities[t], p)
        assert history.bound[t] == pytest.approx(2 * gaps)


@pytest.mark.parametrize("kind", [Hedge, FixedShare])
@pytest.mark.parametrize(("scale", "shift"), [(1e-80, 0), (1e80, 0), (1, 1e6), (3, -7)])
def test_automatic_rates_ignore_units_and_origin(kind, scale, shift):
    plain, moved = kind(N).run(LOSSES), kind(N).run(scale * LOSSES + shift)
    assert_allclose(moved.probabilities, plain.probabilities, atol=1e-8)
    assert_allclose([moved.regret, moved.bound], scale * np.array([plain.regret, plain.bound]), atol=1e-6 * scale)


@pytest.mark.parametrize("learner", ANY_LOSS, ids=repr)
@pytest.mark.parametrize("losses", [1e6 + LOSSES, 1e6 * LOSSES, 1e99 * LOSSES, 1e-320 * LOSSES, 0 * LOSSES])
def test_huge_and_tiny_losses_leave_finite_probabilities_that_sum_to_one(learner, losses):
    history = copy.deepcopy(learner).run(losses)
    assert (history.probabilities >= 0).all()
    assert_allclose(history.probabilities.sum(axis=1), 1)
    assert np.isfinite(history.bound).all()


def test_an_expert_whose_weight_has_underflowed_can_come_back():
    h = Hedge(2, rate=1)
    h.update([0, 1e6])
    assert h.probabilities.tolist() == [1, 0]
    h.update([1e6, 0])
    assert h.probabilities.tolist() == [0.5, 0.5]


def test_fixed_share_follows_a_best_expert_that_changes():
    best = np.repeat([0, 3, 1, 4], 1000)
    losses = np.random.default_rng(0).random((4000, N)) < np.where(best[:, None] == np.arange(N), 0.2, 0.6)
    share, hedge = FixedShare(N).run(losses), Hedge(N).run(losses)
    assert (share.probabilities.argmax(axis=1) == best).mean() > 0.9
    assert share.loss[-1] < 1000 < 1800 < hedge.loss[-1]


@pytest.mark.parametrize("switches", [0, 1, 2, 9])
def test_regret_is_against_the_best_of_all_sequences(switches):
    losses, h = LOSSES[:6, :3], FixedShare(3, switches=switches)
    h.update(losses)
    allowed = (path for path in itertools.product(range(3), repeat=6) if np.count_nonzero(np.diff(path)) <= switches)
    assert h.loss - h.regret == pytest.approx(min(losses[range(6), path].sum() for path in allowed))


@pytest.mark.parametrize("learner", EVERY, ids=repr)
def test_any_chunking_and_pickling_give_the_same_bits(learner):
    whole = copy.deepcopy(learner).run(LOSSES)
    for size in (1, 7):
        h = learner
        for at in range(0, 300, size):
            h = pickle.loads(pickle.dumps(h))
            assert_array_equal(h.probabilities, whole.probabilities[at])
            h.update(LOSSES[at] if size == 1 else LOSSES[at : at + size])
        assert (h.rounds, h.loss, h.regret, h.bound) == (300, whole.loss[-1], whole.regret[-1], whole.bound[-1])
    assert h.run(LOSSES[:2]).rounds.tolist() == [301, 302]
    assert not len(h.run(LOSSES[:0]).bound)


@pytest.mark.parametrize("kind", [Hedge, FixedShare, WeightedMajority])
def test_one_expert_has_no_regret(kind):
    h = kind(1)
    h.update(LOSSES[:, :1])
    assert (h.probabilities.tolist(), h.regret, h.bound) == ([1], 0, 0)


def test_choices_are_seeded_draws_from_the_probabilities():
    first, second = (WeightedMajority(3, 0.5, random_state=1) for _ in range(2))
    draws = []
    for h in (first, second):
        h.update([0, 1, 1])
        draws.append([h.choose() for _ in range(2000)])
    assert draws[0] == draws[1]
    assert_allclose(np.bincount(draws[0]) / 2000, [0.5, 0.25, 0.25], atol=0.03)


@pytest.mark.parametrize(
    ("losses", "says"),
    [
        ([[0, 0], [0, np.nan]], r"losses holds NaN in row 1, column 1"),
        ([0, 1.5], r"losses holds 1.5 in row 1.*from 0 to 1"),
        ([0, 1, 0], "each of 2 experts"),
        (0.5, "each of 2 experts"),
        ([0, 1j], "real numbers"),
    ],
)
def test_bad_losses_are_refused_and_change_nothing(losses, says):
    h = WeightedMajority(2)
    with pytest.raises(InputError, match=says):
        h.update(losses)
    assert h.rounds == 0


@pytest.mark.parametrize(
    ("make", "says"),
    [
        (lambda: Hedge(0), "n_experts"),
        (lambda: Hedge(10**12), "n_experts"),
        (lambda: Hedge(2, 0), "rate"),
        (lambda: Hedge(2, random_state="a"), "random_state"),
        (lambda: FixedShare(2, share=1), "share"),
        (lambda: FixedShare(2, switches=-1), "switches"),
        (lambda: WeightedMajority(2, 0.4), "beta"),
        (lambda: WeightedMajority(2, 0.5, 10), "not both"),
        (lambda: WeightedMajority(2, horizon=0), "horizon"),
    ],
)
def test_bad_settings_are_refused(make, says):
    with pytest.raises(InputError, match=says):
        make()
