"""Named methods on linear models, against naive loops, `minimize` and a conic solver."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import Case, csr, draw_targets
from scipy.special import expit, softmax

import talweg
from talweg import optim, schedules
from talweg.maths.losses.base import Loss
from talweg.maths.losses.squared import Squared
from talweg.maths.methods.named import METHODS

layouts = pytest.mark.parametrize("layout", [np.asarray, csr], ids=["dense", "sparse"])


def make_case(loss="logistic", rows=60, messy=True, **settings):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, 6)) * (random.random((rows, 6)) < [1, 0.5, 0.3, 0.2, 0.1, 0.05])
    y = draw_targets(random, loss, X)
    if messy:
        offset = random.normal(size=(rows, 4) if loss == "softmax" else rows) / 4
        settings |= {"weight": random.integers(0, 4, rows) + np.eye(rows)[:4].sum(axis=0), "offset": offset}
    return Case(X, y, loss, **{"alpha": 0.02} | settings)


@cache
def solved_case(loss="logistic", **settings):
    """A case and its optimum, found once for all the methods that meet it."""
    case = make_case(loss, **settings)
    return case, case.optimum()


def coefficients(model):
    return np.column_stack([np.atleast_2d(model.coef_), np.atleast_1d(model.intercept_)])


def after(case, optimizer, epochs, layout=np.asarray, **options):
    return coefficients(case.fit(layout, optimizer=optimizer, max_epochs=epochs, tol=0, **options))


class Naive:
    """The rows' gradients and the penalty in plain NumPy."""

    def __init__(self, case):
        self.case, self.count = case, len(case.y)
        self.X = np.column_stack([case.X, np.full(self.count, float(case.intercept))])
        scale = np.append(case.spread() if case.standardize else np.ones(case.X.shape[1]), 0)
        self.l1, self.l2 = case.alpha * case.l1_ratio * scale, case.alpha * (1 - case.l1_ratio) * scale**2
        self.zero = np.zeros((4 if case.loss == "softmax" else 1, self.X.shape[1]))

    def row_gradients(self, W):
        """Their mean is the gradient of the loss."""
        z, y = self.X @ W.T + self.case.shift(), self.case.y
        slopes = {
            "softmax": lambda: softmax(z, axis=1) - np.eye(4)[y],
            "logistic": lambda: expit(z) - y[:, None],
            "squared": lambda: z - y[:, None],
        }[self.case.loss]()
        return np.einsum("i,ik,ij->ikj", self.count * self.case.shares, slopes, self.X)

    def gradient(self, W, rows=slice(None)):
        return self.row_gradients(W)[rows].mean(axis=0) + self.l2 * W

    def soft(self, W, rate):
        return np.sign(W) * np.maximum(abs(W) - rate * self.l1, 0)


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize(("loss", "l1_ratio"), [("logistic", 0.0), ("squared", 0.5), ("poisson", 0.0)])
def test_every_method_nears_the_optimum_with_a_true_certificate(name, loss, l1_ratio):
    case, optimum = solved_case(loss, l1_ratio=l1_ratio, intercept=name != "sdca")
    model = case.fit_quietly(optimizer=name, max_epochs=100)
    result = model.result_
    assert result.method == name
    assert result.objective == pytest.approx(case.reached(model), rel=1e-12)
    assert result.objective - optimum <= result.gap + 1e-12
    assert result.gap < 0.2 * (result.trace[0].objective - optimum)


@pytest.mark.parametrize("name", ["gradient-descent", "heavy-ball", "nesterov", "newton", "saga", "svrg"])
@pytest.mark.parametrize(("loss", "layout"), [("softmax", np.asarray), ("gamma", csr), ("huber", csr)])
def test_methods_without_a_noise_floor_converge_with_exact_zeros(name, loss, layout):
    case, optimum = solved_case(loss, l1_ratio=0.8, alpha=0.05, standardize=True)
    model = case.fit(layout, optimizer=name, max_epochs=2000)
    assert model.result_.converged
    assert case.reached(model) == pytest.approx(optimum, rel=2e-6)
    assert 0 < np.count_nonzero(model.coef_) < model.coef_.size


@pytest.mark.parametrize("name", [name for name, kind in METHODS.items() if kind.takes_kinks])
def test_methods_that_take_kinks_fit_the_hinge_loss(name):
    case, optimum = solved_case("hinge", intercept=name != "sdca")
    result = case.fit_quietly(optimizer=name).result_
    assert result.objective - optimum <= min(result.gap + 1e-12, 0.1 * (result.trace[0].objective - optimum))


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson"])
def test_no_method_diverges_at_its_defaults_on_raw_columns(name, loss):
    case = make_case(loss, rows=1500, messy=False, alpha=1e-4, intercept=name != "sdca")
    case.X = case.X * [1e5, 1, 1e-3, 10, 1, 1] + [0, 2000, 0, 0, 0, 0]
    case.X[7, 3] = 5e5
    case.y = case.y * (1e5 if loss == "squared" else 1)
    result = case.fit_quietly(optimizer=name, max_epochs=10).result_
    assert result.status in ("converged", "max_epochs")
    assert result.objective < result.trace[0].objective or name == "sdca"


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    "method",
    [
        optim.GradientDescent(0.5),
        optim.GradientDescent(1.0, search=optim.Bisection()),
        optim.HeavyBall(0.5, 0.6),
        optim.Nesterov(0.5),
        optim.Subgradient(schedules.Inverse(1.0)),
        optim.Hypergradient(0.3, 1.0),
        optim.NewtonRate(0.3),
        optim.FullAdaGrad(0.3, epsilon=0.01),
        optim.Adam(0.1),
        optim.SGD(0.5),
    ],
    ids=str,
)
def test_on_all_rows_a_method_takes_the_steps_that_it_takes_in_minimize(method, intercept):
    case = make_case("softmax", intercept=intercept)
    naive = Naive(case)
    expected = talweg.minimize(
        lambda W: case.objective(W[:, :-1], W[:, -1]), naive.zero, jac=naive.gradient, optimizer=method, max_iter=6
    )
    batch = 60 if method.batch == 1 else None
    assert_allclose(after(case, method, 6, batch_size=batch), expected.x, atol=1e-8)


@pytest.mark.parametrize("name", ["gradient-descent", "heavy-ball", "nesterov"])
def test_automatic_rates_come_from_the_extreme_eigenvalues(name):
    case = make_case("squared", alpha=1.0)
    naive = Naive(case)
    values = np.linalg.eigvalsh(naive.X.T * case.shares @ naive.X + np.diag(naive.l2))
    given = {"smoothness": values[-1], "strong_convexity": values[0], "jac": naive.gradient, "keep_path": True}
    expected = talweg.minimize(
        lambda W: case.objective(W[:, :-1], W[:, -1]), naive.zero, optimizer=name, max_iter=5, tol=0, **given
    )
    trace = case.fit(optimizer=name).result_.trace
    assert_allclose([each.objective for each in trace[:4]], expected.fun_path[:4], rtol=1e-12)


@layouts
def test_newton_solves_least_squares_in_one_epoch(layout):
    model = make_case("squared").fit(layout, optimizer="newton", tol=1e-12)
    assert (model.n_iter_, model.result_.converged) == (1, True)


@pytest.mark.parametrize("loss", ["logistic", "softmax", "poisson"])
def test_natural_gradient_is_newton_on_a_canonical_glm(loss):
    case = make_case(loss, intercept=False)
    natural = after(case, optim.NaturalGradient(momentum=0, damping=0), 8)
    assert_allclose(after(case, optim.NaturalGradient(momentum=0, damping=0), 2), after(case, optim.Newton(1.0), 2))
    assert case.objective(natural[:, :-1], 0) == pytest.approx(case.optimum(), rel=1e-10)


def test_the_fisher_matrix_is_the_expected_outer_product_of_the_score():
    # Gamma's link is not canonical. Its score is x(1 − y/μ), whose mean is zero and whose square has the mean xxᵀ.
    case = make_case("gamma", messy=False, alpha=0.0)
    X = Naive(case).X
    step = np.linalg.solve(X.T @ X, X.T @ (case.y - 1))
    assert_allclose(after(case, optim.NaturalGradient(momentum=0, damping=0), 1)[0], step)
    assert not np.allclose(after(case, optim.Newton(1.0), 1)[0], step, rtol=0.01)


@layouts
@pytest.mark.parametrize("method", [optim.SGD(0.2), optim.GradientDescent(0.2)], ids=["compiled", "stepped"])
def test_a_batch_takes_all_its_gradients_at_one_point(method, layout):
    case = make_case(l1_ratio=0.5)
    naive = Naive(case)
    W = naive.zero
    for first in [*range(0, 60, 8)] * 2:
        W = naive.soft(W - 0.2 * naive.gradient(W, slice(first, first + 8)), 0.2)
    assert_allclose(after(case, method, 2, layout, batch_size=8, shuffle=False), W, atol=1e-13)


def test_stepped_and_compiled_methods_see_the_same_shuffled_batches():
    case = make_case()
    assert_allclose(*(after(case, kind(0.2), 3, batch_size=7) for kind in (optim.SGD, optim.GradientDescent)))


@pytest.mark.parametrize("batch", [1, 4, 16])
def test_a_batch_gradient_is_unbiased_and_its_variance_falls_with_its_size(batch):
    case = make_case("squared", rows=160, alpha=0.0)
    naive = Naive(case)
    each = naive.row_gradients(naive.zero)[:, 0]
    first_only = optim.SGD(lambda k: 1.0 * (k == 1))
    draws = np.array([-after(case, first_only, 1, batch_size=batch, random_state=seed)[0] for seed in range(250)])
    variance = each.var(axis=0).sum() / batch * (160 - batch) / 159
    assert np.sum((draws.mean(axis=0) - each.mean(axis=0)) ** 2) < 5 * variance / 250
    assert draws.var(axis=0).sum() == pytest.approx(variance, rel=0.4)


@pytest.mark.parametrize("name", ["newton", "natural-gradient"])
def test_matrix_methods_solve_a_lasso_on_raw_collinear_columns(name):
    case = make_case("squared", l1_ratio=1.0)
    case.X = np.column_stack([case.X * [1e4, 1, 1e-2, 1, 1, 1] + 50, case.X[:, 1]])
    model = case.fit(optimizer=name)
    assert case.reached(model) == pytest.approx(case.optimum(), rel=2e-6)
    assert model.n_iter_ <= (2 if name == "newton" else 300)


def test_momentum_does_not_weaken_the_l1_penalty():
    case = make_case(l1_ratio=1.0)
    W = after(case, optim.SGD(0.3, momentum=0.7), 400, batch_size=60)
    assert case.objective(W[:, :-1], W[:, -1]) == pytest.approx(case.optimum(), rel=1e-6)


@pytest.mark.parametrize("average", [optim.Average(), optim.Average(weighted=True, skip=70)], ids=str)
@pytest.mark.parametrize(("layout", "alpha"), [(np.asarray, 0.02), (csr, 0.0)])
def test_compiled_averaging_is_the_mean_of_every_iterate(average, layout, alpha):
    case = make_case(alpha=alpha, l1_ratio=0.5)
    naive = Naive(case)
    path = [naive.zero]
    for i in [*range(60)] * 3:
        path.append(naive.soft(path[-1] - 0.2 * naive.gradient(path[-1], [i]), 0.2))
    expected = np.average(path[average.skip : -1], 0, np.arange(1, 181 - average.skip) ** int(average.weighted))
    assert_allclose(after(case, optim.SGD(0.2, average=average), 3, layout, shuffle=False), expected, atol=1e-13)


@layouts
@pytest.mark.parametrize("kind", [optim.SAGA, optim.SVRG])
@pytest.mark.parametrize(
    ("loss", "settings"),
    [
        ("logistic", {"alpha": 0.0}),
        ("logistic", {"alpha": 1e-6, "intercept": False}),
        ("squared", {"alpha": 0.01, "l1_ratio": 1.0}),
        ("softmax", {"alpha": 0.03, "l1_ratio": 0.3, "standardize": True}),
    ],
)
def test_saga_and_svrg_equal_their_naive_loops_on_dense_and_sparse_rows(kind, loss, settings, layout):
    case = make_case(loss, **settings)
    naive = Naive(case)
    W = naive.zero
    for epoch in range(4):
        if epoch == 0 or kind is optim.SVRG:
            table = naive.row_gradients(W)
        for i in range(60):
            g = naive.row_gradients(W)[i]
            W = naive.soft(W - 0.1 * (g - table[i] + table.mean(axis=0)), 0.1) / (1 + 0.1 * naive.l2)
            if kind is optim.SAGA:
                table[i] = g
    assert_allclose(after(case, kind(0.1), 4, layout, shuffle=False), W, atol=1e-12)


@pytest.mark.parametrize("name", ["saga", "svrg", "sdca"])
def test_variance_reduction_converges_linearly_where_sgd_has_a_floor(name):
    case = make_case("squared", messy=False, intercept=False, alpha=0.2)
    exact = np.linalg.solve(case.X.T @ case.X / 60 + 0.2 * np.eye(6), case.X.T @ case.y / 60)

    def error(method, epochs):
        return np.linalg.norm(after(case, method, epochs)[0, :-1] - exact)

    assert error(name, 30) < 1e-2 * error(name, 10)
    assert error(name, 200) < 1e-13 < 1e-3 < error(optim.SGD(0.02), 200)


def test_plateau_lowers_the_noise_floor_of_a_fit():
    case = make_case()
    steady, shrinking = (
        case.fit(optimizer=optim.SGD(rate), max_epochs=60, tol=0).result_.objective - case.optimum()
        for rate in (0.2, schedules.Plateau(0.2, factor=0.3, patience=2))
    )
    assert shrinking < steady / 100


@pytest.mark.parametrize(
    "method", [optim.GradientDescent(), optim.Nesterov(), optim.HeavyBall(), optim.SAGA()], ids=str
)
@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_ten_times_the_stable_rate_stops_early_and_names_a_safe_one(method, loss):
    case = make_case(loss, messy=False)
    rate = 20 / talweg.theory.analyze(case.X, case.y, loss, case.alpha, fit_intercept=True).smoothness
    with pytest.warns(talweg.ConvergenceWarning, match="Diverged"):
        model = case.fit(optimizer=replace(method, rate=rate))
    assert model.n_iter_ <= 11
    assert np.isfinite(coefficients(model)).all()
    safe = float(re.search(r"(\S+) is safe", model.result_.message)[1])
    assert case.fit_quietly(optimizer=replace(method, rate=safe), max_epochs=20).result_.status != "diverged"


def test_a_rate_that_thrashes_without_blowing_up_is_reported_too():
    with pytest.warns(talweg.ConvergenceWarning, match="Diverged in epoch 11"):
        make_case(alpha=1e-4).fit(optimizer=optim.GradientDescent(500.0))


@pytest.mark.parametrize("name", ["heavy-ball", "saga", "natural-gradient"])
def test_an_automatic_rate_is_cut_when_the_curvature_outgrows_it(name):
    case = make_case("poisson", messy=False, intercept=False)
    case.X[:, -1] = 1  # with no intercept to start from, the run has to climb from zero
    case.y = 3000 * case.y
    result = case.fit_quietly(optimizer=name, max_epochs=200).result_
    assert result.objective - case.optimum() < 0.01 * result.trace[0].objective


@pytest.mark.parametrize("name", ["nesterov", "sgd", "adam", "natural-gradient"])
def test_a_log_link_does_not_leave_an_automatic_rate_stranded_far_from_large_targets(name):
    case = make_case("gamma", messy=False)
    case.y = 2e5 * case.y
    constant = case.objective(np.zeros(6), np.log(case.y.mean()))
    assert case.fit_quietly(optimizer=name, max_epochs=20).result_.objective < constant


@pytest.mark.parametrize("name", ["sgd", "averaged-sgd", "adagrad", "sdca"])
def test_the_methods_said_to_equal_their_dense_runs_do(name):
    case = make_case(alpha=0.02 * (name in ("sgd", "sdca")), l1_ratio=0.5, intercept=name != "sdca")
    assert_allclose(after(case, name, 3, csr), after(case, name, 3), atol=1e-12)


def test_newton_stops_when_nothing_changes_and_nothing_can_be_proved():
    class Unprovable(Squared):
        conjugate = Loss.conjugate

    case = make_case("squared")
    with pytest.warns(talweg.ConvergenceWarning, match="No further step helps"):
        assert talweg.LinearRegressor(Unprovable(), optimizer="newton").fit(case.X, case.y).n_iter_ < 20


@pytest.mark.parametrize(
    ("case", "options", "says"),
    [
        (make_case("hinge"), {"optimizer": "nesterov"}, "nesterov needs a smooth loss, and the hinge loss"),
        (make_case("quantile"), {"optimizer": "saga"}, "saga needs a smooth loss"),
        (make_case("huber"), {"optimizer": "natural-gradient"}, "natural-gradient needs a loss that is a likelihood"),
        (make_case(), {"optimizer": "sdca"}, "sdca cannot fit an intercept"),
        (make_case(l1_ratio=1.0), {"optimizer": "sdca"}, "sdca needs an L2 penalty"),
        (make_case("softmax", intercept=False), {"optimizer": "sdca"}, "sdca takes one score a row"),
        (make_case(), {"optimizer": "svrg", "batch_size": 8}, "svrg takes one row a step"),
        (make_case(), {"optimizer": "newton", "batch_size": 8}, "newton takes all the rows"),
        (make_case(l1_ratio=0.5), {"optimizer": optim.GradientDescent(search=optim.Bisection())}, "Bisection"),
        (Case(np.eye(2, 1000), np.arange(2), "squared"), {"optimizer": "full-adagrad"}, "at most 1,000 parameters"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_pairing_that_makes_no_sense_is_refused_by_name(case, options, says):
    with pytest.raises(talweg.InputError, match=says):
        case.fit(**options)
