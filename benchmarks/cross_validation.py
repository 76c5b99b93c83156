"""alpha="auto" under the lasso, beside cross-validation by scikit-learn and celer, on the data of paths.py.

python benchmarks/cross_validation.py [PROBLEM ...] [--peers NAME ...]

Each peer gets its default tolerance, the alphas that Talweg's search reached before it stopped, and as many folds of
five as that held out. All the times include the final fit.
"""

import argparse
import warnings
from functools import partial
from importlib.util import find_spec

import numpy as np
import scipy.sparse as sp
from paths import DESIGNS, Task, best_time, by_celer, documents, make_task, timed
from sklearn.linear_model import LassoCV, LogisticRegressionCV
from sklearn.model_selection import KFold

import talweg

#: The rows to fit and the rows to score, for each fold.
Splits = list[tuple[np.ndarray, np.ndarray]]
DESIGNS["notes"] = lambda: documents(2000, 50_000, 60)
PROBLEMS = [f"{design}-{model}" for design in ("wide", "tall", "text", "notes") for model in ("lasso", "logistic")]


def scikit_learn_choice(task: Task, alphas: np.ndarray, splits: Splits) -> float:
    if task.loss == "squared":
        return LassoCV(alphas=alphas, cv=splits).fit(task.X, task.y).alpha_
    rows, options = len(splits[0][0]), {"l1_ratios": [1.0], "solver": "liblinear", "scoring": "neg_log_loss"}
    model = LogisticRegressionCV(Cs=1 / (rows * alphas), cv=splits, **options).fit(task.X, task.y)
    return 1 / (rows * np.ravel(model.C_)[0])


def celer_choice(task: Task, alphas: np.ndarray, splits: Splits) -> float | None:
    """A loop over its path, since celer 0.7's LassoCV cannot be made under scikit-learn 1.9."""
    if task.loss != "squared":
        return None

    def fits(rows: np.ndarray | slice, some: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        X = task.X[rows].tocsc() if sp.issparse(task.X) else np.asfortranarray(task.X[rows])
        return by_celer(task._replace(X=X, y=task.y[rows]), some, 1e-4)

    errors = np.zeros(len(alphas))
    for training, held in splits:
        coefs, intercepts = fits(training, alphas)
        errors += np.square(task.X[held] @ coefs.T + intercepts - task.y[held, None]).sum(axis=0)
    fits(slice(None), alphas[[errors.argmin()]])
    return alphas[errors.argmin()]


PEERS = {"sklearn": scikit_learn_choice, "celer": celer_choice}


def race(name: str, peers: list[str]) -> None:
    task = make_task(name)
    kind = talweg.LinearClassifier if task.loss == "logistic" else talweg.LinearRegressor
    run = partial(kind(task.loss, alpha="auto", l1_ratio=1).fit, task.X, task.y)
    search = run().result_.search  # it may compile
    seconds = best_time(run, timed(run)[0])
    splits = list(KFold(5, shuffle=True, random_state=0).split(task.y))[: search.folds]
    cells = [
        f"{name:15} {len(search.alphas)} alphas, {search.folds} folds",
        f"talweg {seconds:.3g} s, {search.alpha:g}",
    ]
    for peer in peers:
        theirs, alpha = timed(choose := partial(PEERS[peer], task, np.array(search.alphas), splits))
        if alpha is not None:
            theirs = best_time(choose, theirs)
            cells.append(f"{peer} {theirs:.3g} s ({theirs / seconds:.1f}x), {alpha:.2g}")
    print(" | ".join(cells), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=PROBLEMS, help=", ".join(PROBLEMS))
    parser.add_argument("--peers", nargs="*", choices=list(PEERS), default=[each for each in PEERS if find_spec(each)])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in arguments.problems:
        race(name, arguments.peers)


if __name__ == "__main__":
    main()
