"""The additive fit against dense linear algebra, given the features and penalties that it chose."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit, logsumexp

from talweg.glm.additive.covariates import Covariate, raw_matrix
from talweg.glm.additive.fit import fit_additive
from talweg.glm.fit import checked_rows
from talweg.glm.settings import Settings
from talweg.maths.losses.registry import make_loss

ROWS, LEVELS = 600, 6
LOSSES = {
    "squared": lambda y, z: ((z[:, 0] - y) ** 2 / 2, z - y[:, None]),
    "poisson": lambda y, z: (np.exp(z[:, 0]) - y * z[:, 0], np.exp(z) - y[:, None]),
    "logistic": lambda y, z: (np.logaddexp(0, z[:, 0]) - y * z[:, 0], expit(z) - y[:, None]),
    "softmax": lambda y, z: (
        logsumexp(z, axis=1) - z[np.arange(len(y)), y.astype(int)],
        np.exp(z - logsumexp(z, axis=1, keepdims=True)) - np.eye(3)[y.astype(int)],
    ),
}


def fitted(name, direction=0):
    random = np.random.default_rng(1)
    x, level = random.uniform(-2, 2, ROWS).round(1), random.integers(0, LEVELS, ROWS)
    score = np.tanh(2 * x) + 0.3 * (level - 2) + 0.8 * x * (level == 0)
    y, labels = {
        "squared": (score + random.normal(size=ROWS) / 2, ()),
        "poisson": (random.poisson(np.exp(score)), ()),
        "logistic": (random.random(ROWS) < expit(2 * score), (0, 1)),
        "softmax": (np.digitize(score + random.normal(size=ROWS) / 2, [-0.5, 0.5]), (0, 1, 2)),
    }[name]
    loss = make_loss("logistic").for_classes(len(labels)) if labels else make_loss(name)
    y, settings = y.astype(float), Settings(n_jobs=1)
    rows = checked_rows(raw_matrix(ROWS, [x], [level], [LEVELS]), y, loss, settings, labels, None, None)
    covariates = [Covariate("curve", direction=direction), Covariate("category", levels=LEVELS)]
    fit = fit_additive(rows, covariates, loss, settings, labels, named=[(0, 1)])
    (X,) = fit.refit.rows(None).each(lambda block: block.X.to_csr())
    X = np.column_stack([csr_array((X.data, X.indices, X.indptr), X.shape).toarray(), np.ones(ROWS)])
    return fit, X, y, np.append(fit.refit.settings.penalty_factor, 0.0), (x, level)


@pytest.mark.parametrize(("name", "direction"), [*((name, 0) for name in LOSSES), ("squared", 1), ("logistic", -1)])
def test_no_coefficients_beat_the_certificate(name, direction):
    fit, X, y, ridge, _ = fitted(name, direction)
    scale = 1 / np.sqrt((X**2).mean(axis=0) + ridge)

    def objective(flat):
        W = flat.reshape(fit.refit.W.shape) * scale
        values, slopes = LOSSES[name](y, X @ W.T)
        return values.mean() + (ridge * W**2).sum() / 2, ((slopes.T @ X / ROWS + ridge * W) * scale).ravel()

    low = np.append(fit.refit.settings.bounds[0], -np.inf) if direction else np.full(fit.refit.W.size, -np.inf)
    options = {"ftol": 0, "gtol": 1e-11, "maxiter": 5000}
    best = minimize(objective, np.zeros(len(low)), jac=True, bounds=[(each, None) for each in low], options=options)
    excess = objective((fit.refit.W / scale).ravel())[0] - best.fun
    assert fit.result.converged
    assert -1e-7 < excess <= fit.result.gap + 1e-14
    assert (fit.refit.W.ravel() >= low).all()


def test_effects_degrees_of_freedom_and_bands_are_those_of_the_dense_posterior():
    fit, X, y, ridge, (x, level) = fitted("squared")
    gram = X.T @ X / ROWS
    inverse = np.linalg.inv(gram + np.diag(ridge))
    W = inverse @ X.T @ y / ROWS
    freedom = np.diag(inverse @ gram)
    assert sum(shape.edf for shape in fit.shapes) + 1 == pytest.approx(freedom.sum(), rel=1e-6)

    places = [
        tuple(axis.places((x, level)[j]) for j, axis in zip(s.covariates, s.axes, strict=True)) for s in fit.shapes
    ]
    parts = [shape.values[place][:, 0] for shape, place in zip(fit.shapes, places, strict=True)]
    np.testing.assert_allclose(fit.intercept + sum(parts), X @ W, atol=1e-5)
    np.testing.assert_allclose([part.mean() for part in parts], 0, atol=1e-12)
    np.testing.assert_allclose([part.std() for part in parts], [shape.importance for shape in fit.shapes])

    # The curve's features are those that depend on x alone.
    _, first, same_x = np.unique(x, return_index=True, return_inverse=True)
    own = np.flatnonzero((X[first][same_x] == X).all(axis=0))[:-1]
    centred, variance = X[:, own] - X[:, own].mean(axis=0), ((y - X @ W) ** 2).sum() / (ROWS - freedom.sum())
    errors = np.sqrt(variance / ROWS * np.einsum("ij,jk,ik->i", centred, inverse[np.ix_(own, own)], centred))
    assert fit.shapes[0].edf == pytest.approx(freedom[own].sum(), rel=1e-6)
    np.testing.assert_allclose(fit.shapes[0].errors[places[0]][:, 0], errors, rtol=0.03)
