"""Small problems that are hard on floating point: wild scales, large means, copies, extreme weights, separation."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import talweg

CLASSES = {"logistic": 2, "softmax": 3, "hinge": 2, "squared_hinge": 2}
LOSSES = [*CLASSES, "squared", "huber", "quantile", "poisson", "gamma", "tweedie", "negative_binomial"]
POWER, QUANTILE, DELTA, THETA = 1.5, 0.75, 0.5, 2.0


@dataclass
class Awkward:
    X: np.ndarray
    y: np.ndarray
    loss: str
    weight: np.ndarray | None
    offset: np.ndarray | None
    #: The estimator's options that define the objective.
    options: dict[str, Any]
    #: What was done to make it hard.
    traits: list[str]

    def fit(self, layout: Any = np.asarray, **options: Any) -> Any:
        if self.loss in CLASSES:
            model = talweg.LinearClassifier(self.loss.replace("softmax", "logistic"))
        else:
            model = talweg.LinearRegressor(self.loss, power=POWER, quantile=QUANTILE, delta=DELTA, theta=THETA)
        model.set_params(**self.options, **options)
        return model.fit(layout(self.X), self.y, sample_weight=self.weight, offset=self.offset)


def draw(seed: int) -> Awkward:
    """The losses take turns. Each trait is drawn on its own, so most problems have several."""
    rng, loss, traits = np.random.default_rng(seed), LOSSES[seed % len(LOSSES)], []

    def has(trait: str, probability: float) -> bool:
        found = rng.random() < probability
        traits.extend([trait] if found else [])
        return found

    n, d = [(20, 1), (20, 3), (60, 4), (150, 8), (12, 14), (600, 3)][rng.integers(6)]
    X = rng.standard_normal((n, d)) + rng.choice([0, 2]) * rng.standard_normal((n, 1))
    if has("zeros", 0.2):
        X *= rng.random((n, d)) < 0.4
    y = _targets(rng, loss, X, exact=has("separable or exact", 0.2))
    alpha = 0.0 if d < n and has("no penalty", 0.15) else 10 ** rng.uniform(-6, 0)
    if d > 1 and has("near copy", 0.15):
        X[:, 1] = X[:, 0] + 10 ** rng.uniform(-9, -3) * X[:, 1]
    if has("wild value", 0.1):
        X[rng.integers(n), rng.integers(d)] = rng.choice([-1, 1]) * 10 ** rng.uniform(4, 12)
    if has("large mean", 0.35):
        X[:, rng.choice(d, min(d, rng.integers(1, 3)), replace=False)] += 10 ** rng.uniform(3, 12.5)
    if has("wild scales", 0.5):
        X *= 10 ** rng.uniform(-8, 8, d)
    if has("Unix times", 0.15):
        X[:, 0] = np.round((1.7e9 + 10 ** rng.uniform(3, 7.5) * rng.random(n)) * rng.choice([1, 1e3]))
    if d > 2 and has("copy", 0.25):
        X[:, -1] = X[:, rng.integers(d - 1)]
    weight = 10 ** rng.uniform(-8, 8, n) if has("extreme weights", 0.25) else None
    shape = (n, 3) if loss == "softmax" else n
    offset = rng.standard_normal(shape) if has("offset", 0.1) else None
    options = {
        "alpha": alpha,
        "l1_ratio": rng.choice([0.0, 0.5, 1.0]),
        "fit_intercept": not has("no intercept", 0.2),
        "standardize": has("standardize", 0.15),
    }
    groups = d
    if d > 2 and has("groups", 0.1):
        options["groups"], groups = np.arange(d) // 2, (d + 1) // 2
    if has("factors", 0.1):
        options["penalty_factor"] = 10 ** rng.uniform(0, 2, groups)
        options["penalty_factor"][0] *= not has("free column", 0.5)
    if has("bounds", 0.1):
        ends = np.array([(-np.inf, np.inf), (0, np.inf), (-np.inf, 0), (-0.2, 0.3)])[rng.integers(4, size=d)]
        options["bounds"] = tuple(ends.T / np.maximum(X.std(axis=0), 1e-8))
    return Awkward(X, y, loss, weight, offset, options, traits)


def _targets(rng: np.random.Generator, loss: str, X: np.ndarray, exact: bool) -> np.ndarray:
    n, d = X.shape
    z = X @ rng.standard_normal((d, CLASSES.get(loss, 1))) / np.sqrt(d)
    if loss in CLASSES:
        y = (z if exact else z + rng.gumbel(size=z.shape)).argmax(axis=1)
        for missing in np.setdiff1d(np.arange(CLASSES[loss]), y):
            y[np.flatnonzero(y == np.bincount(y).argmax())[0]] = missing
        return y
    z = z[:, 0]
    if loss in ("squared", "huber", "quantile"):
        return z if exact else z + rng.standard_t(3, n)
    mean = np.exp(np.clip(z, -6, 6) / 2)
    if exact:
        return mean
    counts, sizes = rng.poisson(mean) + (np.arange(n) == 0), rng.gamma(2, mean / 2)
    return {"gamma": sizes, "tweedie": counts * sizes}.get(loss, 1.0 * counts)
