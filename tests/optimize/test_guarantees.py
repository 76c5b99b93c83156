import numpy as np
import pytest

import talweg
from talweg import optim


def run(optimizer, seed=0, **settings):
    random = np.random.default_rng(seed)
    curvature, centre = np.geomspace(0.1, 10, 6), random.normal(size=6)
    given = {"smoothness": 10, "keep_path": True, "max_iter": random.integers(2, 80)} | settings
    fun, jac = lambda w: curvature @ (w - centre) ** 2 / 2, lambda w: curvature * (w - centre)
    least = fun(np.clip(centre, *settings.get("bounds", [(-9, 9)])[0]))
    return talweg.minimize(fun, np.zeros(6), jac=jac, optimizer=optimizer, **given), least


@pytest.mark.parametrize("settings", [{}, {"strong_convexity": 0.1}, {"bounds": [(-0.5, 0.5)]}])
@pytest.mark.parametrize(
    "optimizer", ["gradient-descent", "nesterov", optim.GradientDescent(0.01), optim.Nesterov(0.03)]
)
def test_the_promise_is_kept_and_is_not_far_off(optimizer, settings):
    closest = 0
    for seed in range(8):
        result, least = run(optimizer, seed, **settings)
        heights = result.fun_path - (least if np.isfinite(result.gap) else result.fun)
        closest = max(closest, (heights / result.bound_path).max())
    assert 0.01 < closest <= 1


@pytest.mark.parametrize(
    ("optimizer", "settings"),
    [
        ("gradient-descent", {"smoothness": None}),
        ("gradient-descent", {"noisy": True}),
        ("gradient-descent", {"strong_convexity": 0.1, "bounds": [(-0.5, 0.5)]}),
        (optim.GradientDescent(0.15), {}),
        (optim.GradientDescent(average=True), {}),
        (optim.GradientDescent(0.1, search=optim.Armijo()), {}),
        (optim.Nesterov(momentum=0.5), {"strong_convexity": 0.1}),
        (optim.Nesterov(restart=True), {}),
        ("heavy-ball", {"strong_convexity": 0.1}),
    ],
)
def test_nothing_is_promised_outside_the_theorems(optimizer, settings):
    assert "bound_path" not in run(optimizer, **settings)[0]


def test_a_run_that_shows_the_function_is_not_convex_gets_no_promise():
    given = {"jac": lambda x: -np.sin(x), "optimizer": "gradient-descent", "smoothness": 1, "keep_path": True}
    near_the_top, in_the_bowl = (talweg.minimize(lambda x: np.cos(x[0]), [x0], **given) for x0 in (1e-3, 2))
    assert near_the_top.fun == pytest.approx(-1)
    assert "bound_path" not in near_the_top
    assert "bound_path" in in_the_bowl
