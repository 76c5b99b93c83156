"""Five shuffled epochs of plain logistic SGD, one row a step, beside scikit-learn's `SGDClassifier`.

Both get the same float32 rows, rate and penalty. A time is that of the whole `fit`, and the best of three.
"""

import time
import warnings

import numpy as np
import scipy.sparse as sp
from scipy.special import expit
from sklearn.linear_model import SGDClassifier
from sklearn.preprocessing import normalize

import talweg
from talweg import optim


def dense(rng, rows, columns):
    return rng.standard_normal((rows, columns), np.float32) / np.float32(columns**0.5)


def words(rng, rows, columns, mean_length):
    """Documents of very unequal lengths, whose words are about as skewed as Zipf's law has them."""
    starts = np.append(0, rng.geometric(1 / mean_length, rows).cumsum()).astype(np.int32)
    indices = ((columns + 50) / 50) ** rng.random(starts[-1], np.float32) * 50 - 50
    indices = np.minimum(indices.astype(np.int32), columns - 1)
    X = sp.csr_array((np.ones(len(indices), np.float32), indices, starts), (rows, columns))
    X.sum_duplicates()
    return normalize(X)


def objective(model, X, y, alpha):
    margins = (2 * y - 1) * model.decision_function(X).astype(float)
    return np.logaddexp(0, -margins).mean() + alpha / 2 * np.sum(model.coef_.astype(float) ** 2)


def seconds(model, X, y):
    start = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - start


def main():
    warnings.simplefilter("ignore")  # five epochs do not converge
    rng = np.random.default_rng(0)
    problems = {
        "dense, 500,000 × 60": lambda: dense(rng, 500_000, 60),
        "long documents, 100,000 × 30,000": lambda: words(rng, 100_000, 30_000, 150),
        "short documents, 500,000 × 200,000": lambda: words(rng, 500_000, 200_000, 15),
    }
    for name, make in problems.items():
        X = make()
        y = (rng.random(X.shape[0]) < expit(3 * (X @ rng.standard_normal(X.shape[1])))).astype(int)
        alpha, rate = 1 / len(y), 0.05
        ours = talweg.LinearClassifier(optimizer=optim.SGD(rate), alpha=alpha, max_epochs=5, tol=0)
        theirs = SGDClassifier("log_loss", alpha=alpha, learning_rate="constant", eta0=rate, max_iter=5, tol=None)
        ours.fit(X, y)  # compile before timing
        our_time, their_time = np.min([(seconds(ours, X, y), seconds(theirs, X, y)) for _ in range(3)], axis=0)
        ratio = objective(ours, X, y, alpha) / objective(theirs, X, y, alpha)
        print(
            f"{name}: Talweg {our_time:.2f} s, scikit-learn {their_time:.2f} s, {their_time / our_time:.1f}×;"
            f" objective {ratio:.3f} of scikit-learn's"
        )


if __name__ == "__main__":
    main()
