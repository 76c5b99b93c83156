"""The tests of the methods show that the bounds hold. These show that they are not simply too large."""

import numpy as np
import pytest

from talweg import theory


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (lambda: theory.gradient_descent_bound(5, rate=0.1, distance=3), 9),
        (
            lambda: theory.strongly_convex_bound(5, smoothness=18, strong_convexity=2, distance=3),
            81 / np.e**2,
        ),
        (lambda: theory.nesterov_bound(6, smoothness=4, distance=3), 2),
        (lambda: theory.nesterov_strongly_convex_bound(6, 18, 2, distance=3), 90 / np.e**2),
        (lambda: theory.subgradient_bound(25, lipschitz=10, distance=3), 6),
        (lambda: theory.subgradient_strongly_convex_bound(8, lipschitz=3, strong_convexity=4), 0.5),
        (lambda: theory.adagrad_regret_bound([[3, 0], [4, -2]], width=np.sqrt(2)), 14),
        (lambda: theory.amsgrad_regret_bound([[4]], width=3, rate=1, beta2=0.75), 9 + 4),
        (lambda: theory.online_gradient_regret_bound(16, lipschitz=2, diameter=3), 36),
        (lambda: theory.hedge_regret_bound(16, n_experts=8, rate=0.5), 6 * np.log(2) + 1),
        (lambda: theory.weighted_majority_bound(8, n_experts=2, beta=0.75), 4 * np.log(2) + 10),
        (lambda: theory.weighted_majority_regret_bound(20_000, n_experts=10), 429.193),
    ],
)
def test_worked_examples(found, expected):
    assert found() == pytest.approx(expected)


@pytest.mark.parametrize("rounds", [10, 2000])
def test_the_experts_bounds_hold_when_the_favourite_is_always_wrong(rounds):
    def play(rate):
        totals, expected = np.zeros(4), 0.0
        for _ in range(rounds):
            chances = np.exp(-rate * (totals - totals.min()))
            wrong = np.argsort(totals)[:2]
            expected += chances[wrong].sum() / chances.sum()
            totals[wrong] += 1
        return expected, totals.min()

    expected, best = play(0.5)
    assert 0.1 < (expected - best) / theory.hedge_regret_bound(rounds, 4, 0.5) <= 1
    beta = max(0.5, 1 - np.sqrt(np.log(4) / rounds))
    expected, best = play(-np.log(beta))
    assert expected <= theory.weighted_majority_bound(best, 4, beta)
    assert expected - best <= theory.weighted_majority_regret_bound(rounds, 4)
