"""What every method owes, whichever it is. A new one is found and held to this without being listed."""

import copy
import doctest
import importlib
import pickle
import pkgutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import scipy.optimize
from functions import Quadratic
from numpy.testing import assert_allclose

import talweg
import talweg.maths.methods
from talweg import constraints, optim
from talweg.maths.methods.named import METHODS, method_named
from talweg.maths.methods.rule import Geometry, Method, Rule
from talweg.maths.methods.stepper import Stepper
from talweg.maths.objective import Objective

MODULES = [
    importlib.import_module(each.name)
    for each in pkgutil.iter_modules(talweg.maths.methods.__path__, "talweg.maths.methods.")
]
FOUND = {
    each.name: each
    for module in MODULES
    for each in vars(module).values()
    if isinstance(each, type) and issubclass(each, Method) and each.name != Method.name
}
every_method = pytest.mark.parametrize("name", FOUND)
every_general_method = pytest.mark.parametrize("name", [name for name in FOUND if FOUND[name].needs != "rows"])
#: Every rule, and the settings that take a rule down another branch.
RULES = [
    *(kind() for kind in FOUND.values() if issubclass(kind, Rule)),
    optim.SGD(momentum=0.5),
    optim.SGD(momentum=0.5, nesterov=True),
    optim.Adam(beta2=0.5, amsgrad=True, decay=0.1),
]
ALPHA = 0.1


class Ridge(Objective):
    """Least squares with an L2 penalty, seen one row at a time and in order."""

    def __init__(self):
        random = np.random.default_rng(0)
        self.X = random.normal(size=(40, 3)) * [1, 0.7, 1.5]
        self.y = self.X @ [1, -2, 0.5] + 0.3 * random.normal(size=40)
        self.row = 0

    def fit(self, method, **options):
        model = talweg.LinearRegressor(alpha=ALPHA, fit_intercept=False, optimizer=method, **options)
        return model.fit(self.X, self.y).coef_

    def value(self, w):
        return ((self.X[self.row] @ w - self.y[self.row]) ** 2 + ALPHA * w @ w) / 2

    def gradient(self, w):
        return (self.X[self.row] @ w - self.y[self.row]) * self.X[self.row] + ALPHA * w

    def hessian(self, w):
        return self.X.T @ self.X / len(self.y) + ALPHA * np.eye(3)

    fisher = hessian

    def next_batch(self):
        self.row = (self.row + 1) % len(self.y)


def run(stepper, steps):
    for _ in range(steps):
        stepper.step()
    return stepper.point


def test_the_methods_found_are_those_with_a_name_and_those_exported():
    exported = [getattr(optim, name) for name in optim.__all__]
    assert FOUND == METHODS
    assert {*FOUND.values(), Rule} == {each for each in exported if isinstance(each, type) and issubclass(each, Method)}


@every_method
def test_its_docstring_has_an_example_that_uses_it_and_is_right(name):
    kind = FOUND[name]
    example = doctest.DocTestParser().get_doctest(kind.__doc__, {kind.__name__: kind}, name, None, 0)
    assert any(f"{kind.__name__}(" in line.source for line in example.examples)
    assert any(line.want for line in example.examples)
    assert not doctest.DocTestRunner().run(example).failed


@every_method
def test_a_fit_at_its_defaults_nears_the_closed_form(name):
    f = Ridge()
    H = f.hessian(None)
    optimum = np.linalg.solve(H, f.X.T @ f.y / len(f.y))
    error = f.fit(name, tol=0, max_epochs=400) - optimum
    share = 0.03 if name == "subgradient" else 0.002  # its mean has equal weights, so it forgets the start slowly
    assert error @ H @ error < share * (optimum @ H @ optimum)


@pytest.mark.parametrize("rule", RULES, ids=str)
def test_a_rule_takes_the_same_steps_in_a_kernel_and_on_arrays(rule):
    f, rule = Ridge(), replace(rule, rate=talweg.schedules.Power(0.05, scale=20))
    in_kernel = f.fit(rule, batch_size=1, shuffle=False, tol=0, max_epochs=2)
    assert_allclose(in_kernel, run(Stepper(rule, f, np.zeros(3)), 2 * len(f.y)), rtol=1e-10)


@every_method
def test_it_survives_a_pickle_with_its_settings(name):
    method = FOUND[name]().tuned(Geometry(smoothness=8, strong_convexity=1, gradient=1, distance=1, dimension=3))
    assert pickle.loads(pickle.dumps(method)) == method


@every_general_method
def test_a_pickled_run_goes_on_as_the_run_itself_does(name):
    geometry = Geometry(smoothness=30, strong_convexity=ALPHA, gradient=5, distance=2, dimension=3)
    stepper = Stepper(FOUND[name]().tuned(geometry), Ridge(), np.zeros(3))
    halfway = run(stepper, 5)
    method, memory = pickle.loads(pickle.dumps((stepper.method, stepper.memory)))
    resumed = copy.deepcopy(stepper)
    resumed.method, resumed.memory = method, memory
    assert (run(resumed, 5) == run(stepper, 5)).all()
    assert (stepper.point != halfway).all()


@every_method
@pytest.mark.parametrize("rate", [0, -1.0, float("nan"), "fast"])
def test_it_refuses_a_bad_rate(name, rate):
    with pytest.raises(talweg.InputError, match="rate must be a positive number"):
        FOUND[name](rate)


@every_general_method
@pytest.mark.parametrize("unit", [1e-3, 1e8])
def test_it_nears_the_minimum_at_its_defaults_in_any_units(name, unit):
    f = Quadratic(unit * np.array([1.0, 2.0, 5.0]))
    excess = f.excess(f.run(name, 300, hess=f.hessian, tol=1e-6 * unit))
    assert excess[-1] < 0.01 * excess[0]


@every_general_method
def test_it_stays_in_its_domain_and_finds_the_minimum_there(name):
    f = Quadratic([1.0, 2.0, 5.0], seed=1)
    result = f.run(name, 150, hess=f.hessian, domain=constraints.Box(-0.5, 0.5), tol=1e-6)
    expected = scipy.optimize.minimize(f.value, f.start, bounds=[(-0.5, 0.5)] * 3).fun
    assert abs(result.path).max() <= 0.5
    assert result.fun - expected < 0.02 * (result.fun_path[0] - expected)


@every_general_method
def test_the_shape_of_the_parameters_does_not_matter(name):
    f = Quadratic(np.arange(1.0, 7))
    shaped = talweg.minimize(
        lambda w: f.value(w.ravel()),
        f.start.reshape(2, 3),
        jac=lambda w: f.gradient(w.ravel()).reshape(2, 3),
        hess=f.hessian,
        optimizer=name,
        max_iter=5,
    )
    assert_allclose(shaped.x, f.run(name, 5, hess=f.hessian).x.reshape(2, 3))


@every_general_method
def test_it_shortens_a_step_that_leaves_the_region_where_the_function_is_defined(name):
    result = talweg.minimize(
        lambda w: np.sum(w - 0.1 * np.log(w)),
        [3.0, 0.5],
        jac=lambda w: 1 - 0.1 / w,
        hess=lambda w: np.diag(0.1 / w**2),
        optimizer=name,
        max_iter=600,
    )
    assert_allclose(result.x, 0.1, atol=0.15)
    assert (result.x > 0).all()


def test_a_rule_may_assign_in_place():
    class InPlace(optim.Rule):
        slots = 2

        def step(self, w, g, state, rate, k):
            velocity, count = state
            velocity *= 0.5
            velocity += g
            count += 1
            g *= 0
            w -= rate * velocity
            return w, (velocity, count)

    f = Quadratic([1.0, 2.0])
    ours, expected = (f.run(method, 5) for method in (InPlace(0.1), optim.SGD(0.1, momentum=0.5)))
    assert_allclose(ours.path, expected.path)
    assert_allclose(ours.fun_path, expected.fun_path)


@pytest.mark.parametrize("answer", [lambda w, state: w, lambda w, state: (w, (w,)), lambda w, state: (w, (state[0],))])
def test_a_misshapen_rule_is_refused_before_it_is_compiled(answer):
    class Misshapen(optim.Rule):
        def step(self, w, g, state, rate, k):
            return answer(w, state)

    with pytest.raises(talweg.InputError, match=r"Misshapen\.step must return \(w, state\).*slots = 0"):
        Quadratic([1.0]).run(Misshapen(0.1), 1)


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(talweg.InputError, match=r"'lbfgs' is not known.*heavy-ball"):
        method_named("lbfgs")


def test_the_registry_loads_nothing_heavy():
    code = "import sys, talweg.glm.settings; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"scipy.optimize", "scipy.sparse", "sklearn", "torch"} & set(loaded.split())
