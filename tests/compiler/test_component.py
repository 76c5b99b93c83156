from typing import NamedTuple

import numba
import numpy as np
import pytest

from talweg import LinearRegressor, losses, minimize, optim
from talweg.compiler.component import Component


def test_a_class_that_is_defined_again_runs_its_new_code():
    def defined(number):
        class Again(Component):
            def answer(self):
                return number

        return Again().twin()

    ask = numba.njit(lambda twin: twin.answer())
    assert [ask(defined(number)) for number in (1, 2)] == [1, 2]


def test_a_field_may_have_the_name_of_another_class_s_method():
    class Window(NamedTuple):
        stride: int
        value: float

    class Scaled(Component):
        stride: float = 3.0

        def total(self, a, b):  # Average has one with fewer parameters
            return self.stride * (a + b)

    assert numba.njit(lambda window: window.stride * window.value)(Window(2, 1.5)) == 3
    assert numba.njit(lambda twin: twin.total(1.0, 1.0))(Scaled().twin()) == 6
    assert numba.njit(lambda twin: twin.total(3.0))(optim.Average().twin()) == 3


def test_a_rule_that_assigns_in_place_means_the_same_on_arrays_as_in_a_kernel():
    class Inertia(optim.Rule):
        slots = 1

        def step(self, w, g, state, rate, k):
            old = w
            push = whole = optim.where(k > 0, g, 0.0)
            push *= 2
            w -= rate * (push - whole)
            w += state[0] / 2
            return w, (w - old,)

    X, y = np.array([[2.0]]), np.array([3.0])
    w = moved = 0.0
    for _ in range(5):
        moved = moved / 2 - 0.1 * 2 * (2 * w - 3)
        w += moved
    options = {"alpha": 0, "fit_intercept": False, "tol": 0, "max_epochs": 5}
    assert LinearRegressor(optimizer=Inertia(0.1), **options).fit(X, y).coef_ == pytest.approx([w])
    found = minimize(
        lambda x: (2 * x[0] - 3) ** 2 / 2, [0.0], jac=lambda x: 2 * (2 * x - 3), optimizer=Inertia(0.1), max_iter=5
    )
    assert type(found.x) is np.ndarray
    assert found.x == pytest.approx([w])


def test_a_loss_that_assigns_in_place_is_certified_truly():
    class InPlace(losses.Loss):
        def value(self, y, z):
            z -= y
            return z * z / 2

        def slope(self, y, z):
            z -= y
            return z

        def curvature(self, y, z):
            z *= 0.0
            return z + 1.0

        def conjugate(self, y, theta):
            return theta * (theta / 2 + y)

    random = np.random.default_rng(0)
    X = random.standard_normal((50, 3)) * [1, 3, 9]
    y = X.sum(axis=1) + random.standard_normal(50)
    options = {"alpha": 1.0, "optimizer": "gradient-descent", "tol": 0, "max_epochs": 2}
    own = LinearRegressor(InPlace(), **options).fit(X, y).result_
    assert -np.inf < own.objective - own.gap <= LinearRegressor(alpha=1.0).fit(X, y).result_.objective
    z = np.ones(2)
    assert InPlace().value(np.full(2, 3.0), z).tolist() == [2, 2]
    assert z.tolist() == [1, 1]
