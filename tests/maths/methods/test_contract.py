"""What every method owes, whichever it is. A new one is found and held to this without being listed."""

import doctest
import importlib
import pickle
import pkgutil
import re
import subprocess
import sys

import numpy as np
import pytest
import scipy.optimize
from functions import Quadratic
from numpy.testing import assert_allclose

import talweg
import talweg.maths.methods
from talweg import constraints, optim
from talweg.maths.methods.named import METHODS, method_named
from talweg.maths.methods.rule import Method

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


@every_method
def test_it_has_a_name_an_export_and_a_pickle(name):
    kind = FOUND[name]
    assert METHODS[name] is kind is getattr(optim, kind.__name__)
    assert pickle.loads(pickle.dumps(method_named(name))) == kind()


@every_method
def test_its_docstring_is_an_equation_symbols_an_example_and_a_citation(name):
    equation, symbols, *_, example, citation = FOUND[name].__doc__.strip().split("\n\n")
    assert "←" in equation
    assert ">>>" not in symbols
    assert ">>>" in example
    assert re.search(r"\(\d{4}\)", citation)


@pytest.mark.parametrize(
    "module",
    [each.__name__ for each in MODULES]
    + [
        f"talweg.maths.{each}"
        for each in ["averaging", "bounds", "constraints", "estimation", "line_search", "order", "schedules"]
    ]
    + ["talweg.optimize", "talweg.glm.diagnostics.analysis"],
)
def test_docstring_examples_run(module):
    assert not doctest.testmod(importlib.import_module(module)).failed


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
