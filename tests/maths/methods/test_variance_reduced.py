import numpy as np
import pytest

import talweg
from talweg import optim, schedules
from talweg.maths.methods.variance_reduced import repeated_steps


@pytest.mark.parametrize("shrink", [0.0, 1e-15, 6e-6, 1e-3, 1e-2, 5.0])
@pytest.mark.parametrize("threshold", [0.0, 0.01])
def test_repeated_steps_equal_the_steps_one_by_one(shrink, threshold):
    random = np.random.default_rng(0)
    start, push = random.normal(size=200) * (random.random(200) < 0.9), 0.02 * random.normal(size=200)
    w = start
    for count in range(301):
        if count in (0, 1, 2, 30, 300):
            at_once = [repeated_steps(a, b, threshold, shrink, count) for a, b in zip(start, push, strict=True)]
            np.testing.assert_allclose(at_once, w, rtol=0, atol=1e-12)
        w = np.sign(w - push) * np.maximum(abs(w - push) - threshold, 0) / (1 + shrink)


@pytest.mark.parametrize(
    ("call", "says"),
    [
        (lambda: optim.SDCA(0.1), "sdca takes no rate"),
        (lambda: optim.SAGA(schedules.Inverse(1.0)), "neither a schedule nor averaging"),
        (lambda: talweg.minimize(sum, [1.0], optimizer="svrg"), "svrg needs the separate rows"),
    ],
)
def test_what_makes_no_sense_is_refused(call, says):
    with pytest.raises(talweg.InputError, match=says):
        call()
