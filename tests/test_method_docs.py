"""The examples of methods and of extending Talweg run, and do what the pages say."""

import inspect
import re
import runpy
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import talweg
from talweg.compiler import cache
from talweg.maths.methods.named import METHODS

ROOT = Path(__file__).parent.parent


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8")


def execute(name):
    names = {"__name__": "users_own_file"}
    for block in re.findall(r"```python\n(.*?)```", page(name), re.DOTALL):
        exec(block, names)
    return names


@pytest.fixture(scope="module")
def extended():
    return execute("architecture")


def test_the_page_covers_every_method():
    assert all(f"| `{name}`, `{kind.__name__}` |" in page("methods") for name, kind in METHODS.items())


def test_the_example_of_a_penalty_agrees_with_the_group_lasso():
    names = runpy.run_path(str(ROOT / "examples/own_penalty.py"))
    result, check = names["result"], names["check"]
    assert result.converged
    assert abs(result.objective - check.objective) <= result.gap + check.gap


def test_a_users_rule_is_rmsprop_in_a_fit_and_in_minimize(extended):
    import torch

    assert extended["by_rule"].result_.converged
    assert extended["anywhere"].success
    X, y = extended["X"][:50], extended["y"][:50]
    w = torch.zeros(3, dtype=torch.float64)
    theirs = torch.optim.RMSprop([w], lr=0.01, weight_decay=0.1)
    for x, target in zip(torch.tensor(X), y, strict=True):
        w.grad = (x @ w - target) * x
        theirs.step()
    settings = {"alpha": 0.1, "fit_intercept": False, "max_epochs": 1, "tol": 0, "shuffle": False}
    ours = talweg.LinearRegressor(optimizer=extended["RMSProp"](0.01), **settings).fit(X, y)
    assert_allclose(ours.coef_, w.numpy(), atol=1e-10)


def test_a_users_loss_is_certified(extended):
    X, y, result = extended["X"], extended["y"], extended["by_loss"].result_
    best = scipy.optimize.minimize(
        lambda w: np.mean(np.hypot(1, X @ w[:3] + w[3] - y) - 1) + 1e-4 / 2 * w[:3] @ w[:3], np.zeros(4), tol=1e-10
    )
    assert result.converged
    assert -1e-12 <= result.objective - best.fun <= result.gap + 1e-14


def test_a_users_rule_and_loss_step_without_python(extended):
    rule, loss = extended["RMSProp"], extended["PseudoHuber"]
    model = talweg.LinearRegressor(loss(), optimizer=rule(0.01), max_epochs=2, tol=0).fit(extended["X"], extended["y"])
    called = Counter()
    sys.setprofile(lambda frame, event, argument: called.update([frame.f_code] * (event == "call")))
    try:
        model.fit(extended["X"], extended["y"])
    finally:
        sys.setprofile(None)
    assert type(model).fit.__code__ in called
    step, slope = inspect.unwrap(rule.step), inspect.unwrap(loss.slope)
    assert (called[step.__code__], called[slope.__code__]) == (1, 0)  # the one step checks its shape


def test_a_users_rule_never_enters_the_disk_cache_even_inside_an_average(extended, monkeypatch):
    paths, original = [], cache.KernelCache.file_name

    def spy(self, description, classes):
        path = original(self, description, classes)
        paths.extend([path] * ("RMSProp" in description))
        return path

    monkeypatch.setattr(cache.KernelCache, "file_name", spy)
    rule = extended["RMSProp"](0.01, average=True)
    talweg.LinearRegressor(optimizer=rule, max_epochs=1, tol=0).fit(extended["X"], extended["y"])
    assert set(paths) == {None}
