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
    ],
)
def test_worked_examples(found, expected):
    assert found() == pytest.approx(expected)
