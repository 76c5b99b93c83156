import numpy as np
import pytest
from functions import play
from numpy.testing import assert_allclose

import talweg
from talweg import optim
from talweg.maths.schedules import Pace
from talweg.schedules import Constant, Cosine, Exponential, Inverse, Plateau, Power, Step, Warmup


@pytest.mark.parametrize(
    ("ours", "name", "settings"),
    [
        (Constant(0.3), "ConstantLR", (1.0,)),
        (Inverse(0.3), "LambdaLR", (lambda k: 1 / (k + 1),)),
        (Power(0.3, 0.7), "LambdaLR", (lambda k: (k + 1) ** -0.7,)),
        (Step(0.3, 7, 0.5), "StepLR", (7, 0.5)),
        (Exponential(0.3, 0.97), "ExponentialLR", (0.97,)),
        (Cosine(0.3, 7, floor=0.01), "CosineAnnealingWarmRestarts", (7, 1, 0.01)),
        (Cosine(0.3, 1, growth=3), "CosineAnnealingWarmRestarts", (1, 3)),
        (Cosine(0.3, 5, growth=2), "CosineAnnealingWarmRestarts", (5, 2)),
        (Warmup(0.3, 10), "LinearLR", (0.1, 1.0, 9)),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_run_takes_the_rates_of_pytorchs_scheduler(ours, name, settings):
    import torch

    optimizer = torch.optim.SGD([torch.zeros(1)], lr=0.3)
    theirs = getattr(torch.optim.lr_scheduler, name)(optimizer, *settings)
    for rate in np.diff(play(optim.SGD(ours), -np.ones((130, 1)), [0.0])[:, 0]):
        assert rate == pytest.approx(theirs.get_last_lr()[0], abs=1e-12)
        optimizer.step()
        theirs.step()


def test_plateau_shrinks_when_pytorchs_does():
    import torch

    theirs = torch.optim.lr_scheduler.ReduceLROnPlateau(
        torch.optim.SGD([torch.zeros(1)], lr=0.3), factor=0.5, patience=3, threshold=0.01, eps=0
    )
    pace = Pace(Plateau(0.3, factor=0.5, patience=3, threshold=0.01))
    for k, value in enumerate(1 + 1 / np.arange(1, 80) + 0.02 * np.random.default_rng(0).random(79), 1):
        theirs.step(value)
        pace.observe(value)
        assert pace.at(k) == pytest.approx(theirs.get_last_lr()[0])
    assert pace.scale < 0.1


def test_plateau_settles_a_run_that_a_constant_rate_leaves_bouncing():
    ends = [
        talweg.minimize(lambda w: abs(w[0]), [0.35], jac=np.sign, optimizer=optim.SGD(rate), max_iter=200).fun
        for rate in (0.1, Plateau(0.1, factor=0.3, patience=3))
    ]
    assert ends[1] < 1e-6 < 0.04 < ends[0]


@pytest.mark.parametrize(
    "schedule",
    [Constant(1), Inverse(1), Step(1, 10), Exponential(1, 0.9), Cosine(1, 10), Cosine(1, 10, 2)]
    + [Power(1, power) for power in (0.3, 0.5, 0.6, 1, 1.2)]
    + [Warmup(1, 5), Warmup(Inverse(1), 5)],
    ids=lambda each: type(each).__name__,
)
def test_the_robbins_monro_claim_agrees_with_cauchys_condensation_test(schedule):
    # A series converges when its sums over [2ⁿ, 2ⁿ⁺¹) shrink geometrically.
    early, late = (schedule(np.arange(2.0**n, 2.0 ** (n + 1))) for n in (10, 15))
    diverges = [(late**power).sum() > 0.9 * (early**power).sum() + 1e-30 for power in (1, 2)]
    assert schedule.robbins_monro == (diverges == [True, False])


def test_plateau_makes_no_such_claim():
    assert Plateau(0.1).robbins_monro is None


def test_a_warm_restart_leaves_a_shallow_minimum_that_pure_decay_stays_in():
    # A narrow dent at 3 in a wide bowl. Both runs fall into it, but it is too sharp to hold the full rate.
    def dent(w):
        return 0.3 * np.exp(-((w - 3) ** 2) / 0.02)

    def run(rate):
        slope = {"jac": lambda w: 0.1 * w + dent(w) * (w - 3) / 0.01, "tol": 0, "keep_path": True}
        return talweg.minimize(lambda w: w * w / 20 - dent(w), [6.0], optimizer=optim.SGD(rate), max_iter=600, **slope)

    cosine = Cosine(0.47, 30, floor=0.01)
    decayed, restarted = run(lambda k: cosine(np.minimum(k, 30))), run(cosine)
    assert_allclose([decayed.path[30, 0], restarted.path[30, 0], decayed.x[0]], 3, atol=0.05)
    assert abs(restarted.x[0]) < 0.01


@pytest.mark.parametrize(
    ("make", "says"),
    [
        (lambda: Constant(0), r"rate of Constant must be a number in \(0, inf\), not 0"),
        (lambda: Step(1, every=0), "every of Step"),
        (lambda: Exponential(1, 1.5), "factor of Exponential"),
        (lambda: Cosine(1, 10, floor=2), "floor of Cosine"),
        (lambda: Warmup(Plateau(1), 3), "Plateau"),
        (lambda: play(optim.SGD(lambda k: 2 - k), np.ones((5, 1)), [0]), "rate -1.0 at step 3"),
    ],
)
def test_bad_settings_are_refused(make, says):
    with pytest.raises(talweg.InputError, match=says):
        make()
