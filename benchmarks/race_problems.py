"""The problems of the race: generated ones, and any file that the user names."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.special import logsumexp, xlogy
from sklearn.datasets import load_svmlight_file


@dataclass
class Problem:
    X: np.ndarray | sp.csr_matrix
    y: np.ndarray
    loss: str = "logistic"
    alpha: float = 1e-4
    l1_ratio: float = 0.0
    intercept: bool = True

    @property
    def classes(self) -> int:
        return int(self.y.max()) + 1 if self.loss == "logistic" else 0

    def objective(self, model: object) -> float:
        """Worked out here from the coefficients, so that no solver marks its own work."""
        coef = np.asarray(model.coef_, float)
        w = coef.reshape(-1, self.X.shape[1])
        z = self.X @ w.T + (np.ravel(model.intercept_) if self.intercept else 0.0)
        if self.loss == "poisson":
            losses = np.exp(z[:, 0]) - self.y * (z[:, 0] + 1) + xlogy(self.y, self.y)
        elif self.loss == "squared":
            losses = (z[:, 0] - self.y) ** 2 / 2
        else:
            z = z if len(w) > 1 else np.column_stack([np.zeros(len(z)), z])
            losses = logsumexp(z, axis=1) - z[np.arange(len(z)), self.y]
        return losses.mean() + self.alpha * (self.l1_ratio * np.abs(w).sum() + (1 - self.l1_ratio) * (w * w).sum() / 2)


def choices(rng: np.random.Generator, scores: np.ndarray) -> np.ndarray:
    """Classes drawn from the softmax of the scores. A vector of scores is class 1's against class 0's."""
    scores = scores if scores.ndim == 2 else np.column_stack([np.zeros(len(scores)), scores])
    return (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def one_hot(rng: np.random.Generator, rows: int, levels: int) -> sp.csr_matrix:
    """Levels whose frequency falls off as 1/rank, so the last are rare."""
    shares = 1 / np.arange(1, levels + 1)
    drawn = rng.choice(levels, rows, p=shares / shares.sum())
    return sp.csr_matrix((np.ones(rows), drawn, np.arange(rows + 1)), (rows, levels))


def correlated(rng: np.random.Generator, rows: int) -> Problem:
    """Dense, each column a step of a random walk from the one before."""
    steps = rng.standard_normal((rows, 100))
    return Problem(steps.cumsum(axis=1) / 10, choices(rng, steps @ rng.normal(0, 0.2, 100)), alpha=1 / rows)


def messy(rng: np.random.Generator, rows: int) -> Problem:
    """Dense counts, sorted by the target: heavy tails, scales from 0.01 to 1e5, and rare categories."""
    numbers, categories = rng.standard_t(3, (rows, 10)), one_hot(rng, rows, 50).toarray()
    y = rng.poisson(np.exp(np.tanh(numbers) @ rng.normal(0, 0.2, 10) + categories @ rng.normal(-1, 0.5, 50)))
    order = y.argsort()
    return Problem(
        np.hstack([(numbers + 5) * np.geomspace(0.01, 1e5, 10), categories])[order], y[order] * 1.0, "poisson"
    )


def categories(rng: np.random.Generator, rows: int) -> Problem:
    """Sparse: five one-hot groups and one unscaled number."""
    groups = sp.hstack([one_hot(rng, rows, levels) for levels in (7, 24, 50, 300, 2000)], format="csr")
    size = rng.lognormal(7, 0.5, (rows, 1))
    y = choices(rng, groups @ rng.normal(0, 0.5, groups.shape[1]) + size[:, 0] / 2000 - 1)
    return Problem(sp.hstack([groups, size], format="csr"), y)


def words(rng: np.random.Generator, rows: int, l1_ratio: float = 0.0) -> Problem:
    """Sparse rows of unit length, about 50 words of 30,000 each, with Zipf's frequencies."""
    rows //= 3
    places = np.repeat(np.arange(rows), 60), (30_000 ** rng.random(60 * rows)).astype(int)
    X = sp.csr_matrix((np.ones(60 * rows), places), (rows, 30_000)).sign() @ sp.diags(np.log(np.arange(2, 30_002)))
    X = sp.csr_matrix(X.multiply(1 / sp.linalg.norm(X, axis=1)[:, None]))
    X.sort_indices()
    z = X @ rng.normal(0, 3, 30_000)
    return Problem(X, choices(rng, z - z.mean()), alpha=(3 if l1_ratio else 1) / rows, l1_ratio=l1_ratio)


def classes(rng: np.random.Generator, rows: int) -> Problem:
    """Dense and correlated, with twenty classes."""
    steps = rng.standard_normal((rows // 15, 60))
    return Problem(steps.cumsum(axis=1) / 5, choices(rng, steps @ rng.normal(0, 0.25, (60, 20))))


GENERATED = {make.__name__: make for make in (correlated, messy, categories, words, classes)}
GENERATED["words, L1"] = lambda rng, rows: words(rng, rows, 1.0)


def from_file(argument: str) -> Problem:
    """A LIBSVM file, or CSV:TARGET with its numbers as they are and its other columns one-hot."""
    path, _, target = argument.partition(":") if not Path(argument).exists() else (argument, "", "")
    if target:
        table = pd.read_csv(path).dropna()
        y, X = table.pop(target).to_numpy(), np.ascontiguousarray(pd.get_dummies(table).to_numpy(float))
    else:
        X, y = load_svmlight_file(path)
        X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    labels, codes = np.unique(y, return_inverse=True)
    return Problem(X, codes) if len(labels) <= 20 else Problem(X, y.astype(float), "squared")
