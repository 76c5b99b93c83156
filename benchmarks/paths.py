"""Paths of 100 alphas on generated data, beside scikit-learn, celer, skglm and adelie.

python benchmarks/paths.py [PROBLEM ...] [--peers NAME ...] [--tol TOL] [--patience SECONDS]

Each peer gets X in the layout that it prefers, and the loosest tolerance at which all its objectives are within 1e-6
of the lowest known. A peer that is not installed is left out. Talweg runs with its defaults, and its time includes the
certificates, which are checked against every peer's objectives.
"""

import argparse
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import expit, xlogy

import talweg

#: A peer is close enough within this share of the lowest objective.
CLOSE = 1e-6
TOLERANCES = 10.0 ** -np.arange(3, 15)
#: Coefficients with a row for each alpha, and the intercepts.
Fits = tuple[np.ndarray, np.ndarray]


class Task(NamedTuple):
    X: Any
    y: np.ndarray
    loss: str
    #: The number of columns in each group.
    width: int

    def objectives(self, alphas: np.ndarray, coefs: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
        y, z = self.y[:, None], self.X @ coefs.T + intercepts
        losses = {
            "squared": lambda: (z - y) ** 2 / 2,
            "logistic": lambda: np.logaddexp(0, z) - y * z,
            "poisson": lambda: np.exp(z) - y * z - y + xlogy(y, y),
        }[self.loss]()
        norms = np.linalg.norm(coefs.reshape(len(alphas), -1, self.width), axis=2)
        return losses.mean(axis=0) + alphas * np.sqrt(self.width) * norms.sum(axis=1)


def correlated(rows: int, columns: int, neighbours: float) -> np.ndarray:
    """Each column has this correlation with the one before."""
    X = np.random.default_rng(0).standard_normal((columns, rows))
    for j in range(1, columns):
        X[j] = neighbours * X[j - 1] + np.sqrt(1 - neighbours**2) * X[j]
    return np.ascontiguousarray(X.T)


def documents(rows: int, words: int, length: int) -> sp.csr_matrix:
    """Rows of unit length, whose words follow Zipf's law, weighted by their rarity."""
    shares = 1 / (np.arange(words) + 10.0)
    drawn = np.random.default_rng(0).choice(words, rows * length, p=shares / shares.sum())
    X = sp.csr_matrix((np.log(shares.sum() / shares)[drawn], (np.arange(len(drawn)) // length, drawn)), (rows, words))
    return sp.csr_matrix(sp.diags(1 / np.sqrt(np.ravel(X.multiply(X).sum(axis=1)))) @ X)


DESIGNS: dict[str, Callable[[], Any]] = {
    "small": lambda: correlated(400, 20, 0.5),
    "wide": lambda: correlated(400, 10_000, 0.6),
    "tall": lambda: correlated(50_000, 200, 0.9),
    "text": lambda: documents(10_000, 30_000, 60),
}
#: The loss, and the width of the groups.
MODELS = {"lasso": ("squared", 1), "logistic": ("logistic", 1), "poisson": ("poisson", 1), "groups": ("squared", 5)}
PROBLEMS = [f"{design}-{model}" for model in MODELS for design in DESIGNS]


def make_task(name: str) -> Task:
    design, model = name.split("-")
    (loss, width), X, rng = MODELS[model], DESIGNS[design](), np.random.default_rng(1)
    groups = min(X.shape[1], 3000) // width
    used = rng.choice(groups, min(40 // width, groups // 2), replace=False)
    w = np.zeros(X.shape[1])
    w.reshape(-1, width)[used] = rng.standard_normal((len(used), width))
    z = X @ w / (X @ w).std()
    if loss == "squared":
        return Task(X, z + rng.standard_normal(len(z)) / 2, loss, width)
    y = rng.random(len(z)) < expit(2 * z) if loss == "logistic" else rng.poisson(np.exp(np.clip(z / 2, -3, 3)))
    return Task(X, y.astype(float), loss, width)


def by_scikit_learn(task: Task, alphas: np.ndarray, tol: float) -> Fits | None:
    from sklearn.linear_model import lasso_path

    if (task.loss, task.width) != ("squared", 1):
        return None
    means, y = np.ravel(task.X.mean(axis=0)), task.y - task.y.mean()
    centring = {"X_offset": means, "X_scale": np.ones(len(means))} if sp.issparse(task.X) else {}
    X = task.X if centring else task.X - means
    coefs = lasso_path(X, y, alphas=alphas, tol=tol, max_iter=100_000, **centring)[1].T
    return coefs, task.y.mean() - coefs @ means


def by_celer(task: Task, alphas: np.ndarray, tol: float) -> Fits | None:
    from celer import celer_path

    if task.loss != "squared":  # its logistic path has no intercept
        return None
    means, y = np.ravel(task.X.mean(axis=0)), task.y - task.y.mean()
    options: dict[str, Any] = {"X_offset": means, "X_scale": np.ones(len(means))} if sp.issparse(task.X) else {}
    X = task.X if options else task.X - means
    options |= {"pb": "lasso"} if task.width == 1 else {"pb": "grouplasso", "groups": task.width}
    coefs = celer_path(X, y, alphas=alphas * np.sqrt(task.width), tol=tol, max_iter=200, **options)[1].T
    return coefs, task.y.mean() - coefs @ means


def by_skglm(task: Task, alphas: np.ndarray, tol: float) -> Fits | None:
    from skglm import datafits, penalties, solvers
    from skglm.utils.data import grp_converter

    columns, options = task.X.shape[1], {"tol": tol * alphas[0], "fit_intercept": True, "max_iter": 200}
    y = 2 * task.y - 1 if task.loss == "logistic" else task.y
    members, starts = grp_converter(task.width, columns)
    w, scores, fits = np.zeros(columns + 1), np.zeros(len(y)), []
    for alpha in alphas:
        if task.width > 1:
            penalty = penalties.WeightedGroupL2(alpha, np.full(len(starts) - 1, np.sqrt(task.width)), starts, members)
            solver, loss = solvers.GroupBCD(**options), datafits.QuadraticGroup(starts, members)
        elif task.loss == "squared":
            solver, loss, penalty = solvers.AndersonCD(**options), datafits.Quadratic(), penalties.L1(alpha)
        else:
            loss = datafits.Logistic() if task.loss == "logistic" else datafits.Poisson()
            solver, penalty = solvers.ProxNewton(**options), penalties.L1(alpha)
        w = solver.solve(task.X, y, loss, penalty, w, scores)[0]
        fits.append(w.copy())
    return np.array(fits)[:, :-1], np.array(fits)[:, -1]


def by_adelie(task: Task, alphas: np.ndarray, tol: float) -> Fits | None:
    import adelie

    family = {"squared": adelie.glm.gaussian, "logistic": adelie.glm.binomial, "poisson": adelie.glm.poisson}
    X = adelie.matrix.sparse(task.X) if sp.issparse(task.X) else task.X
    options = {"early_exit": False, "progress_bar": False, "tol": tol, "irls_tol": max(tol, 1e-10)}
    groups = np.arange(0, task.X.shape[1], task.width)
    state = adelie.grpnet(X, family[task.loss](task.y), groups=groups, lmda_path=alphas, **options)
    return (state.betas.toarray(), state.intercepts) if len(state.intercepts) == len(alphas) else None


PEERS = {"sklearn": by_scikit_learn, "celer": by_celer, "skglm": by_skglm, "adelie": by_adelie}


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = call()
    return time.perf_counter() - began, result


def best_time(call: Callable[[], Any], first: float) -> float:
    """The best of three runs, of which one has been made, or of fewer if they are long."""
    times = [first]
    while len(times) < 3 and sum(times) < 1:
        times.append(timed(call)[0])
    return min(times)


def race(name: str, peers: list[str], first_tol: float, patience: float) -> bool:
    """Print one line of the table, and say whether every certificate held."""
    task = make_task(name)
    groups = np.arange(task.X.shape[1]) // task.width if task.width > 1 else None
    run = partial(talweg.path, task.X, task.y, task.loss, eps=0.01, groups=groups)
    path = run()  # it may compile
    seconds = best_time(run, timed(run)[0])
    lowest = ours = task.objectives(path.alphas, path.coefs, path.intercepts)
    by_columns = task._replace(X=task.X.tocsc() if sp.issparse(task.X) else np.asfortranarray(task.X))
    cells = []
    for peer in peers:
        if PEERS[peer](by_columns, path.alphas[:3], 1e-3) is None:  # so may a peer
            continue
        for tol in TOLERANCES[first_tol * 1.1 > TOLERANCES]:
            theirs, fits = timed(solve := partial(PEERS[peer], by_columns, path.alphas, tol))
            reached = np.inf if fits is None else task.objectives(path.alphas, *fits)
            lowest = np.fmin(lowest, reached)
            if (is_close := (reached <= lowest * (1 + CLOSE)).all()) or theirs > patience:
                break
        theirs = best_time(solve, theirs)
        cells.append(f"{peer} {'' if is_close else 'over '}{theirs:.3g} s (tol {tol:g}, {theirs / seconds:.1f}x)")
    print(f"{name:15} talweg {seconds:.3g} s, {path.nonzero[-1]} columns in use | {' | '.join(cells)}", flush=True)
    return bool(path.converged.all() and (ours - lowest <= path.gaps + 1e-11 * ours).all())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=PROBLEMS, help=", ".join(PROBLEMS))
    parser.add_argument("--peers", nargs="*", choices=list(PEERS), default=[each for each in PEERS if find_spec(each)])
    parser.add_argument("--tol", type=float, default=TOLERANCES[0], help="the loosest tolerance to give a peer")
    parser.add_argument("--patience", type=float, default=30, help="give a peer up once a run takes so many seconds")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    settings = arguments.peers, arguments.tol, arguments.patience
    failed = [name for name in arguments.problems if not race(name, *settings)]
    print(f"certificates that failed: {', '.join(failed) or 'none'}")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
