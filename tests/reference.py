"""Random problems, their objective in plain NumPy, and their optimum by a conic solver. None of it uses Talweg's
mathematics."""

import warnings
from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import expit, logsumexp, xlogy

import talweg

CLASSIFIERS = {"logistic": 2, "softmax": 4, "hinge": 2, "squared_hinge": 2}
REGRESSIONS = ["squared", "poisson", "gamma", "tweedie", "huber", "quantile", "negative_binomial", "binomial"]
LOSSES = [*CLASSIFIERS, *REGRESSIONS]
POWER, QUANTILE, DELTA, THETA = 1.3, 0.8, 0.7, 2.5
PARAMETERS = {"power": POWER, "quantile": QUANTILE, "delta": DELTA, "theta": THETA}


def row_losses(loss, y, z):
    if loss == "softmax":
        return logsumexp(z, axis=1) - z[np.arange(len(y)), y]
    z, p = z[:, 0], POWER
    return {
        "squared": lambda: (z - y) ** 2 / 2,
        "logistic": lambda: np.logaddexp(0, (1 - 2 * y) * z),
        "hinge": lambda: np.maximum(0, 1 - (2 * y - 1) * z),
        "squared_hinge": lambda: np.maximum(0, 1 - (2 * y - 1) * z) ** 2,
        "poisson": lambda: np.exp(z) - y * z - y + xlogy(y, y),
        "gamma": lambda: z - np.log(y) + y * np.exp(-z) - 1,
        "tweedie": lambda: (
            y ** (2 - p) / ((1 - p) * (2 - p)) - y * np.exp((1 - p) * z) / (1 - p) + np.exp((2 - p) * z) / (2 - p)
        ),
        "negative_binomial": lambda: (
            xlogy(y, y) - y * z + (y + THETA) * (np.logaddexp(z, np.log(THETA)) - np.log(y + THETA))
        ),
        "binomial": lambda: y * np.logaddexp(0, -z) + (1 - y) * np.logaddexp(0, z) + xlogy(y, y) + xlogy(1 - y, 1 - y),
        "huber": lambda: np.where(abs(z - y) <= DELTA, (z - y) ** 2 / 2, DELTA * (abs(z - y) - DELTA / 2)),
        "quantile": lambda: np.where(y > z, QUANTILE * (y - z), (1 - QUANTILE) * (z - y)),
    }[loss]()


def conic_losses(loss, y, z):
    """The same losses for the conic solver, less their constants."""
    if loss == "softmax":
        return cp.log_sum_exp(z, axis=1) - z[np.arange(len(y)), y]
    z, p, times = z[:, 0], POWER, cp.multiply
    return {
        "squared": lambda: cp.square(z - y) / 2,
        "logistic": lambda: cp.logistic(times(1 - 2 * y, z)),
        "hinge": lambda: cp.pos(1 - times(2 * y - 1, z)),
        "squared_hinge": lambda: cp.square(cp.pos(1 - times(2 * y - 1, z))),
        "poisson": lambda: cp.exp(z) - times(y, z),
        "gamma": lambda: z + times(y, cp.exp(-z)),
        "tweedie": lambda: times(y, cp.exp((1 - p) * z)) / (p - 1) + cp.exp((2 - p) * z) / (2 - p),
        "negative_binomial": lambda: times(y + THETA, cp.logistic(z - np.log(THETA))) - times(y, z),
        "binomial": lambda: cp.logistic(z) - times(y, z),
        "huber": lambda: cp.huber(z - y, DELTA) / 2,
        "quantile": lambda: cp.maximum(QUANTILE * (y - z), (1 - QUANTILE) * (z - y)),
    }[loss]()


@dataclass
class Case:
    X: np.ndarray
    y: np.ndarray
    loss: str
    alpha: float = 1e-4
    l1_ratio: float = 0.0
    intercept: bool = True
    standardize: bool = False
    weight: np.ndarray | None = None
    offset: np.ndarray | None = None
    penalty_factor: np.ndarray | None = None
    bounds: tuple | None = None
    groups: np.ndarray | None = None

    def fit(self, layout=np.asarray, **options):
        common = {"alpha": self.alpha, "l1_ratio": self.l1_ratio, "fit_intercept": self.intercept} | options
        if self.loss in CLASSIFIERS:
            model = talweg.LinearClassifier(self.loss.replace("softmax", "logistic"), **common)
        else:
            model = talweg.LinearRegressor(self.loss, **PARAMETERS, **common)
        model.set_params(
            standardize=self.standardize, penalty_factor=self.penalty_factor, bounds=self.bounds, groups=self.groups
        )
        return model.fit(layout(self.X), self.y, sample_weight=self.weight, offset=self.offset)

    def fit_quietly(self, layout=np.asarray, **options):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", talweg.ConvergenceWarning)
            return self.fit(layout, **options)

    @property
    def shares(self):
        return np.full(len(self.y), 1 / len(self.y)) if self.weight is None else self.weight / self.weight.sum()

    def spread(self):
        deviation = np.sqrt(self.shares @ (self.X - self.shares @ self.X) ** 2)
        return np.where(np.ptp(self.X[self.shares > 0], axis=0) > 0, deviation, 1.0)

    def shift(self):
        return 0.0 if self.offset is None else self.offset.reshape(len(self.y), -1)

    def members(self):
        """A row for each group, in the order of the labels, with ones at its columns."""
        if self.groups is None:
            return sp.eye_array(self.X.shape[1], format="csr")
        return csr(1.0 * (np.unique(self.groups)[:, None] == self.groups))

    def factors(self):
        return np.ones(self.members().shape[0]) if self.penalty_factor is None else np.asarray(self.penalty_factor)

    def ends(self):
        return [np.broadcast_to(end, self.X.shape[1]) for end in self.bounds or (-np.inf, np.inf)]

    def objective(self, coef, intercept):
        w, live = np.atleast_2d(coef), self.shares > 0
        shared = self.loss == "softmax"  # it ignores a shift of all classes, which the conic solver may make vast
        z = self.X @ (w - shared * w.mean(axis=0)).T + (intercept - shared * np.mean(intercept)) + self.shift()
        w = w * self.spread() if self.standardize else w
        squares, sizes = self.members() @ w.T**2, self.members().sum(axis=1)[:, None]
        penalty = (
            self.factors() @ (self.l1_ratio * np.sqrt(sizes * squares) + (1 - self.l1_ratio) / 2 * squares)
        ).sum()
        return self.shares[live] @ row_losses(self.loss, self.y[live], z[live]) + self.alpha * penalty

    def reached(self, model):
        low, high = self.ends()
        assert ((low <= model.coef_) & (model.coef_ <= high)).all()
        return self.objective(model.coef_, model.intercept_)

    def optimum(self):
        """The objective where an interior-point solver ends: never below the true minimum, and very near it."""
        outputs, live = self.y.max() + 1 if self.loss == "softmax" else 1, self.shares > 0
        centre = self.shares @ self.X * (self.intercept and (self.X != 0).mean() > 0.05)
        members, factors = self.members(), self.factors()
        strength = self.alpha * (factors @ members)
        scale = np.sqrt(self.shares @ (self.X - centre) ** 2 + strength * (not self.standardize)) + 1e-8
        u, b = cp.Variable((len(scale), outputs)), cp.Variable((1, outputs))
        z = csr((self.X - centre) / scale) @ u + np.full((len(self.y), 1), float(self.intercept)) @ b + self.shift()
        w = cp.multiply(((self.spread() if self.standardize else 1) / scale)[:, None], u)
        total = self.shares[live] @ conic_losses(self.loss, self.y[live], z[live])
        if self.l1_ratio and self.groups is None and strength.any():
            total += self.l1_ratio * cp.sum(strength @ cp.abs(w))
        elif self.l1_ratio and self.alpha:
            for factor, member in zip(factors, members.toarray(), strict=True):
                if factor:
                    norms = cp.norm(w[np.flatnonzero(member)], axis=0)
                    total += self.alpha * self.l1_ratio * factor * np.sqrt(member.sum()) * cp.sum(norms)
        if self.l1_ratio < 1 and strength.any():
            total += (1 - self.l1_ratio) / 2 * cp.sum_squares(cp.multiply(np.sqrt(strength)[:, None], w))
        (low, high), limits = self.ends(), []
        for sign, end in (1, low), (-1, high):
            if (finite := np.flatnonzero(np.isfinite(end))).size:
                limits.append(sign * (u[finite] - (end * scale)[finite, None]) >= 0)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tight = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], 1e-13)
            cp.Problem(cp.Minimize(total), limits).solve(
                "CLARABEL", accept_unknown=True, max_step_fraction=0.9, **tight
            )
        coef = np.clip(u.value.T / scale, low, high)
        return self.objective(coef, b.value[0] * self.intercept - coef @ centre)


def draw_targets(rng, loss, X, strength=1.0):
    outputs = 4 if loss == "softmax" else 1
    standard = (X - X.mean(axis=0)) / np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    z = standard @ rng.standard_normal((X.shape[1], outputs)) * strength / X.shape[1] ** 0.5
    z = np.clip(z + rng.standard_normal(outputs) / 2, -8, 8)
    if loss in CLASSIFIERS:
        noisy = z + rng.gumbel(size=z.shape) - rng.gumbel(size=(len(z), 1))
        y = noisy.argmax(axis=1) if outputs > 1 else (noisy[:, 0] > 0).astype(int)
        y[: CLASSIFIERS[loss]] = np.arange(CLASSIFIERS[loss])
        return y
    z = z[:, 0]
    if loss == "binomial":
        trials = rng.integers(1, 8, len(z))
        return np.append(0.5, (rng.binomial(trials, expit(z)) / trials)[1:])
    counts, sizes = rng.poisson(np.exp(z / 2)).astype(float), rng.gamma(2, np.exp(z / 2))
    counts[0] = 1
    return {"poisson": counts, "negative_binomial": counts**2, "gamma": sizes, "tweedie": counts * sizes}.get(
        loss, z + rng.standard_t(3, len(z))
    )


def draw_case(seed, loss, shape=None, **fixed):
    """A problem with some of the things that make real ones hard."""
    rng = np.random.default_rng([seed, LOSSES.index(loss)])
    n, d = shape or [(60, 4), (150, 12), (30, 45)][rng.integers(3)]
    X = rng.standard_normal((n, d)) + rng.choice([0, 3]) * rng.standard_normal((n, 1))
    if rng.random() < 0.4:
        X *= rng.random((n, d)) < 0.3
    if rng.random() < 0.3:
        X[:, :3] = np.eye(3)[rng.integers(3, size=n)]
    y = draw_targets(rng, loss, X, rng.choice([0.5, 3]))
    if rng.random() < 0.5:
        X *= 10.0 ** rng.uniform(-2, 4, d)
    if rng.random() < 0.3:
        X[:, -1] += 100 * X[:, -1].std()
    weight = rng.integers(0, 5, n) * rng.lognormal(size=n)
    weight[:4] = 1
    offset = rng.standard_normal((n, 4) if loss == "softmax" else n) / 2
    drawn = {
        "alpha": 10.0 ** rng.uniform(-5, -0.5),
        "l1_ratio": rng.choice([0.0, 0.5, 1.0]),
        "intercept": bool(rng.random() < 0.75),
        "standardize": bool(rng.random() < 0.3),
        "weight": weight if rng.random() < 0.5 else None,
        "offset": offset if rng.random() < 0.3 else None,
    }
    return Case(X, y, loss, **drawn | fixed)


def draw_options(seed, case):
    """The case with some mix of free, bounded, grouped and penalised columns."""
    rng, (n, d) = np.random.default_rng([seed, 99]), case.X.shape
    kinds = [{"factor"}, {"bounds"}, {"groups"}, {"factor", "bounds"}, {"groups", "bounds"}, {"factor", "groups"}]
    kind = [*kinds, {"factor", "bounds", "groups"}][seed % 7]
    options, sizes = {}, np.ones(d)
    if "groups" in kind:
        options["groups"] = 10 * rng.integers(max(2, d // 3), size=d)
        sizes = np.unique(options["groups"], return_counts=True)[1]
    if "factor" in kind:
        factors, order = rng.choice([0.2, 1.0, 5.0], len(sizes)), rng.permutation(len(sizes))
        factors[order[sizes[order].cumsum() <= max(n // 30, 1)]] = 0  # more could separate the classes
        options["penalty_factor"] = factors
    if "bounds" in kind:
        inf = np.inf
        ends = [(-inf, inf), (0, inf), (-inf, 0), (-0.1, 0.2), (0.05, inf), (-0.3, -0.1), (0.1, 0.1), (-1e6, 1e6)]
        size = case.spread() if case.intercept else np.sqrt(np.mean(case.X**2, axis=0) + 1e-12)
        options["bounds"] = tuple(np.array(ends)[rng.integers(len(ends), size=d)].T / size)
    return replace(case, **options)


def assert_true(case, models):
    """Each reports its real objective, and a gap no smaller than its distance from the best that anything found."""
    best = min(case.optimum(), *map(case.reached, models))
    for model in models:
        reached, result = case.reached(model), model.result_
        assert result.objective == pytest.approx(reached, rel=1e-9, abs=1e-13)
        assert reached - best <= result.gap + 1e-12 * reached + 1e-15, result
    return best


def csr(X):
    return sp.csr_array(X)
