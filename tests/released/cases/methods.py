"""Methods, schedules, constraints, losses, the results of theory, errors, and the public names themselves."""

from functools import partial, reduce

import numpy as np
import pytest
from released.cases import Case, members, refused_or, settings
from released.inputs import column, matrix
from released.subclasses import AtLeast, PseudoHuber, RMSProp

import talweg
from talweg import constraints, filters, losses, online, optim, schedules, theory

HESSIAN = np.array([[3.0, 0.5, 0.0], [0.5, 1.0, 0.2], [0.0, 0.2, 0.4]])
START = np.array([1.0, -2.0, 0.5])
MODULES = "constraints experts filters losses online optim plot river schedules theory torch"


def value(w):
    return w @ HESSIAN @ w / 2 + np.cosh(w / 2).sum()


def gradient(w):
    return HESSIAN @ w + np.sinh(w / 2) / 2


def hessian(w):
    return HESSIAN + np.diag(np.cosh(w / 2) / 4)


def descend(method, steps=8, **options):
    known = {"jac": gradient, "hess": hessian, "smoothness": 4.0, "keep_path": True}
    return talweg.minimize(value, START, optimizer=method, max_iter=steps, tol=0, **known, **options)


def is_public(thing, module):
    return type(thing) is getattr(module, type(thing).__name__, None)


def method(build, steps=8):
    def behaviour(made):
        return {
            "settings": settings(made),
            "as built": made == build() and hash(made) == hash(build()) and repr(made) == repr(build()),
            "public": is_public(made, optim),
            "x": refused_or(lambda: descend(made, steps).x),
        }

    return Case(build, behaviour)


def part(build, within, key="x"):
    """A line search or an average, which acts inside a method."""

    def behaviour(made):
        found = descend(within(made), steps=3)
        return {"settings": settings(made), "as built": made == build(), key: found.x}

    return Case(build, behaviour)


def schedule(build):
    def behaviour(made):
        return {
            "settings": settings(made),
            "as built": made == build(),
            "rates": made(np.arange(1.0, 40.0, 3.0)),
            "robbins_monro": made.robbins_monro,
            "x": descend(optim.SGD(made), steps=20).x,
        }

    return Case(build, behaviour)


def constraint(build):
    def behaviour(made):
        return {
            "settings": settings(made),
            "public": is_public(made, constraints),
            "projections": [made.project(START), made.project(START, np.array([1.0, 2.0, 0.5]))],
            "x": descend(optim.GradientDescent(0.2), domain=made).x,
        }

    return Case(build, behaviour)


def loss_values(loss):
    y, z = np.array([0.0, 1.0, -2.0]), np.array([0.5, 3.0, -2.5])
    return members(loss, "width floor most_curvature") | {
        "values": [loss.value(y, z), loss.slope(y, z), loss.curvature(y, z), loss.conjugate(y, z / 4)],
        "as built": loss == PseudoHuber(width=2.0),
    }


def wiener_fields(wiener):
    return members(wiener, "weights minimum eigenvalues modes stable_rate best_rate") | {
        "public": is_public(wiener, theory),
        "error": wiener.error(START),
        "excess": wiener.excess_error(0.1),
        "time constants": wiener.time_constants(0.1),
        "curve": wiener.learning_curve(0.1, np.arange(4)),
    }


def analysis_fields(found):
    names = "smoothness strong_convexity bounded eigenvalues condition_number stable_rate best_rate"
    return members(found, names) | {
        "time constants": refused_or(found.time_constants),
        "iterations": refused_or(found.iterations),
    }


def error_of(call, *arguments):
    def make():
        with pytest.raises(talweg.InputError) as caught:
            call(*arguments)
        return caught.value

    return Case(make, error_fields)


def error_fields(error):
    kinds = talweg.InputError, ValueError, talweg.ConvergenceWarning, UserWarning
    return {"kinds": [isinstance(error, kind) for kind in kinds], "text": str(error), "args": error.args}


def named(path):
    return reduce(getattr, path.split("."), talweg)


def public_names():
    """Every public class and function, which pickle stores by its module and name."""
    paths = [name for name in talweg.__all__ if name not in MODULES.split()]
    paths += [f"{module}.{name}" for module in MODULES.split() for name in named(module).__all__]
    return {path: named(path) for path in paths}


CASES = {
    "sgd": method(partial(optim.SGD, 0.1, 0.6, True)),
    "sgd-automatic": method(optim.SGD),
    "averaged-sgd": method(partial(optim.AveragedSGD, 0.1, 0.3)),
    "adagrad": method(partial(optim.AdaGrad, 0.3, 1e-6, average=True)),
    "adam": method(lambda: optim.Adam(schedules.Step(0.1, 3), 0.8, 0.99, 1e-6, True, 0.01)),
    "saga": method(partial(optim.SAGA, 0.05)),
    "svrg": method(partial(optim.SVRG, 0.05)),
    "sdca": method(optim.SDCA),
    "full-adagrad": method(partial(optim.FullAdaGrad, 0.3, 1e-2)),
    "gradient-descent": method(lambda: optim.GradientDescent(1.0, search=optim.Armijo(0.3, 0.7))),
    "heavy-ball": method(partial(optim.HeavyBall, 0.1, 0.5)),
    "hypergradient": method(partial(optim.Hypergradient, 0.05, 0.001, floor=0.01)),
    "natural-gradient": method(partial(optim.NaturalGradient, 0.1, 0.5, 0.8, 0.01)),
    "nesterov": method(partial(optim.Nesterov, 0.2, restart=True)),
    "nesterov-momentum": method(partial(optim.Nesterov, 0.2, 0.6)),
    "newton": method(partial(optim.Newton, 0.5), steps=3),
    "newton-rate": method(partial(optim.NewtonRate, 0.1, 0.2, floor=0.01), steps=3),
    "subgradient": method(partial(optim.Subgradient, lipschitz=5.0, distance=2.0)),
    "own-rule": method(lambda: RMSProp(schedules.Power(0.05), memory=0.9, average=True)),
    "rule": Case(partial(optim.Rule, 0.1), settings),
    "armijo": part(partial(optim.Armijo, 0.3, 0.7), lambda made: optim.GradientDescent(1.0, search=made)),
    # An exact search finds its step only to its own tolerance.
    "bisection": part(partial(optim.Bisection, 1e-9), lambda made: optim.GradientDescent(search=made), "refit"),
    "golden-section": part(
        partial(optim.GoldenSection, 1e-7), lambda made: optim.GradientDescent(search=made), "refit"
    ),
    "average": part(partial(optim.Average, True, 1), lambda made: optim.SGD(0.1, average=made)),
    "constant": schedule(partial(schedules.Constant, 0.1)),
    "cosine": schedule(partial(schedules.Cosine, 0.2, 5, 2.0, 0.01)),
    "exponential": schedule(partial(schedules.Exponential, 0.2, 0.9)),
    "inverse": schedule(partial(schedules.Inverse, 0.5, 2.0)),
    "plateau": schedule(lambda: schedules.Plateau(schedules.Warmup(0.2, 3), 0.5, 1, 0.05)),
    "power": schedule(partial(schedules.Power, 0.2, 0.7, 3.0)),
    "step": schedule(partial(schedules.Step, 0.2, 4, 0.5)),
    "warmup": schedule(lambda: schedules.Warmup(schedules.Inverse(0.3), 4)),
    "box": constraint(partial(constraints.Box, [0.2, -1.0, -np.inf], 0.7)),
    "l1-ball": constraint(partial(constraints.L1Ball, 1.5)),
    "l2-ball": constraint(partial(constraints.L2Ball, 0.5, [1.0, 0.0, 0.0])),
    "simplex": constraint(partial(constraints.Simplex, 2.0)),
    "own-constraint": constraint(partial(AtLeast, 0.1)),
    "constraint": Case(constraints.Constraint, partial(is_public, module=constraints)),
    "loss": Case(losses.Loss, partial(is_public, module=losses)),
    "own-loss": Case(partial(PseudoHuber, width=2.0), loss_values),
    "minimize-result": Case(partial(descend, "nesterov", strong_convexity=0.3), dict),
    "root-result": Case(partial(talweg.find_root, np.tanh, 0.0, 0.5, max_iter=200), dict),
    "wiener": Case(lambda: theory.Wiener.from_samples(matrix(), column("price")), wiener_fields),
    "analysis": Case(lambda: theory.analyze(matrix(), column("price"), alpha=0.01), analysis_fields),
    "analysis-poisson": Case(lambda: theory.analyze(matrix(), column("claims"), "poisson", 0.01), analysis_fields),
    "bias-variance": Case(
        lambda: theory.bias_variance(matrix(), START),
        partial(members, names="mean_squared_error squared_bias variance"),
    ),
    "order": Case(
        lambda: theory.convergence_order(0.7 ** np.arange(30)), partial(members, names="kind order factor power")
    ),
    "input-error": error_of(talweg.fit, "table.csv", "no such column"),
    "error-no-file": error_of(talweg.fit, "absent.csv", "y"),
    "error-no-rows": error_of(talweg.fit, {"x": [], "y": []}, "y"),
    "error-not-a-number": error_of(talweg.fit, {"x": ["1", "2", "3", "4 kg"], "y": [1, 2, 4, 3]}, "y"),
    "error-diverged-filter": error_of(lambda: filters.LMS(3, 1e3).run(matrix(), column("price"))),
    "error-diverged-online": error_of(
        lambda: online.Regressor(optimizer=optim.SGD(1e6)).progressive(matrix(), column("price"))
    ),
    "convergence-warning": Case(partial(talweg.ConvergenceWarning, "The fit ran out of epochs."), error_fields),
    "public-names": Case(public_names, lambda found: {path: each is named(path) for path, each in found.items()}),
}
