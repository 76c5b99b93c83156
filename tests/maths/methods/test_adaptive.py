import numpy as np
import pytest
from functions import Logistic, play
from numpy.testing import assert_allclose

from talweg import constraints, optim, schedules, theory

GRADIENTS = np.random.default_rng(0).normal(size=(300, 4)) + np.array([0.3, -0.2, 0, 0.1])


def regret_on_the_cube(path, gradients):
    return np.vdot(gradients, path[:-1]) + np.abs(gradients.sum(axis=0)).sum()


def test_adagrad_meets_its_regret_bound_on_gradients_of_mixed_scale():
    # Gradients that always oppose the last move are the worst case, and bring the regret near the bound.
    gradients = (-1.0) ** np.arange(300)[:, None] * [100, 1, 0.01] + [0, 0.5, 0]
    path = play(optim.AdaGrad(2 / np.sqrt(2), epsilon=0), gradients, np.ones(3), domain=constraints.Box(-1, 1))
    bound = theory.adagrad_regret_bound(gradients, width=2)
    assert 0.4 * bound < regret_on_the_cube(path, gradients) <= bound


def test_adagrad_projects_in_the_norm_of_root_g():
    g = np.array([[-9.0, -1.0]])
    # From (½, ½) the step reaches (1.5, 1.5). Giving back a total of 2 costs 9a² + b², least at b = 9a.
    end = play(optim.AdaGrad(1.0, epsilon=0), g, [0.5, 0.5], domain=constraints.L1Ball(2))[-1]
    assert_allclose(end, [1.5 - 0.1, 1.5 - 0.9])


def test_adam_ignores_the_scale_of_a_gradient_coordinate():
    plain, scaled = (play(optim.Adam(0.1, epsilon=0), GRADIENTS * each, np.ones(4)) for each in (1, [1e-9, 1, 7, 1e9]))
    assert_allclose(plain, scaled, atol=1e-12)


def test_growing_gradients_take_adam_past_the_published_step_bound():
    rule, state, steps = optim.Adam(epsilon=0), (0.0, 0.0, 0.0), []
    for k in range(1, 12_001):
        w, state = rule.step(0.0, (0.999 / 0.9) ** max(k - 11_800, 0), state, 1.0, k)
        steps.append(-w)
    assert max(steps) == pytest.approx(7.27, abs=0.005)
    assert max(steps) == pytest.approx(theory.adam_step_bound(1.0), rel=1e-4)
    assert max(steps) <= theory.adam_step_bound(1.0)


def test_amsgrad_meets_a_regret_bound_where_adam_goes_the_wrong_way():
    # Reddi, Kale and Kumar's example: a rare large gradient outweighs the rest, but Adam forgets it.
    gradients, beta2 = np.tile([[4.0], [-1.0], [-1.0]], (500, 1)), 1 / 17

    def rate(k):
        return 1 / np.sqrt(k * (1 - beta2**k))

    adam, amsgrad = (
        play(optim.Adam(rate, 0, beta2, 0, amsgrad=each), gradients, [1.0], domain=constraints.Box(-1, 1))
        for each in (False, True)
    )
    bound = theory.amsgrad_regret_bound(gradients, width=2, rate=1.0, beta2=beta2)
    assert regret_on_the_cube(amsgrad, gradients) <= bound < regret_on_the_cube(adam, gradients)


@pytest.mark.parametrize(
    ("ours", "name", "settings"),
    [
        (optim.GradientDescent(0.05), "SGD", {}),
        (optim.HeavyBall(0.05, 0.8), "SGD", {"momentum": 0.8}),
        (optim.SGD(0.05), "SGD", {}),
        (optim.SGD(0.05, 0.8), "SGD", {"momentum": 0.8}),
        (optim.SGD(0.05, 0.8, nesterov=True), "SGD", {"momentum": 0.8, "nesterov": True}),
        (optim.SGD(schedules.Exponential(0.05, 0.99), 0.8), "SGD", {"momentum": 0.8}),
        (optim.AdaGrad(0.05), "Adagrad", {}),
        (optim.AdaGrad(0.05, epsilon=0.1), "Adagrad", {"eps": 0.1}),
        (optim.Adam(0.05), "Adam", {}),
        (optim.Adam(0.05, 0.7, 0.9, 0.01), "Adam", {"betas": (0.7, 0.9), "eps": 0.01}),
        (optim.Adam(0.05, beta2=0.9, amsgrad=True), "Adam", {"betas": (0.9, 0.9), "amsgrad": True}),
        (optim.Adam(0.05, decay=0.1), "AdamW", {"weight_decay": 0.1}),
    ],
    ids=str,
)
def test_trajectories_equal_pytorchs(ours, name, settings):
    import torch

    f = Logistic()
    w = torch.tensor(f.start, requires_grad=True)
    theirs = getattr(torch.optim, name)([w], lr=0.05, **settings)
    decay = torch.optim.lr_scheduler.ExponentialLR(theirs, 0.99 if callable(ours.rate) else 1.0)
    for reached in f.run(ours, 100).path[1:]:
        w.grad = torch.tensor(f.gradient(w.detach().numpy()))
        theirs.step()
        decay.step()
        assert_allclose(reached, w.detach().numpy(), rtol=0, atol=1e-10)
