import numpy as np
import pandas as pd
import pytest
from reference import CLASSIFIERS, LOSSES, Case, csr, draw_case, row_losses
from scipy.sparse import csr_matrix
from sklearn.linear_model import Ridge
from sklearn.svm import SVC

import talweg
from talweg.blocks.memory import MemoryRows
from talweg.glm.selection.folds import FOLDS, assign_folds
from talweg.maths.losses.deviance import Poisson
from talweg.maths.losses.logistic import Logistic
from talweg.maths.losses.softmax import Softmax
from talweg.maths.losses.squared import Squared


def folds_of(y, loss, classes, weight=None, threads=1):
    rows = MemoryRows(np.zeros((len(y), 1)), y, weight, None, threads)
    assign_folds(rows, loss, classes, 0)
    return np.concatenate([block.workspace.fold for block in rows.blocks])


def test_folds_share_out_every_class_whatever_the_order_and_the_threads():
    y = np.repeat([0, 1, 2, 3], [60_000, 1, 7, 5])
    folds = folds_of(y, Softmax(4), True)
    assert folds[y == 1] == -1
    for k in (0, 2, 3):
        assert np.ptp(np.bincount(folds[y == k], minlength=FOLDS)) <= 1
    assert (folds == folds_of(y, Softmax(4), True, threads=3)).all()
    periodic = np.bincount(folds_of(np.zeros(50_000), Squared(), False)[::FOLDS])
    assert periodic.min() > 1800


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("seed", [0, 1])
def test_the_choice_is_as_good_as_cross_validation_by_exact_fits(loss, seed):
    case = draw_case(seed, loss, shape=(150, 12))
    model = case.fit(csr if seed else np.asarray, alpha="auto")
    search, shares = model.result_.search, case.shares
    assert model.result_.converged and model.alpha_ == search.alpha and search.folds == FOLDS
    log_link = loss in ("poisson", "gamma", "tweedie", "negative_binomial")
    kind = Softmax(4) if loss == "softmax" else Poisson() if log_link else Logistic()
    folds = folds_of(case.y, kind, loss in CLASSIFIERS, case.weight)
    X = case.X / case.spread() if case.standardize else case.X

    def held_out(alpha):
        losses = np.zeros(len(X))
        for fold in range(FOLDS):
            rest = Case(
                **vars(case) | {"X": X, "standardize": False, "alpha": alpha, "weight": shares * (folds != fold)}
            )
            fit = rest.fit_quietly()
            z = X @ np.atleast_2d(fit.coef_).T + fit.intercept_ + case.shift()
            losses[folds == fold] = row_losses(loss, case.y, z)[folds == fold]
        return shares @ losses

    exact = held_out(search.alpha)
    assert min(search.losses) == pytest.approx(exact, rel=0.05)
    assert exact <= 1.03 * min(held_out(search.alpha * factor) for factor in (0.01, 0.1, 10, 100))
    direct = case.fit(alpha=search.alpha).result_
    assert abs(direct.objective - model.result_.objective) <= direct.gap + model.result_.gap + 1e-12


@pytest.mark.parametrize("scale", [1e-6, 1.0, 1e6])
def test_it_finds_the_ridge_that_theory_calls_best(scale):
    """With coefficients of variance τ² and noise of variance σ², that is σ²/(nτ²)."""
    rng, n = np.random.default_rng(0), 400
    X = rng.standard_normal((n, 200)) * scale
    y = X @ rng.normal(0, 0.1 / scale, 200) + rng.standard_normal(n)
    model = talweg.LinearRegressor(alpha="auto").fit(X, y)
    assert 0.3 < model.alpha_ / (100 * scale**2 / n) < 3
    np.testing.assert_allclose(model.coef_ * scale, Ridge(n * model.alpha_).fit(X, y).coef_ * scale, atol=2e-3)


def test_noise_gets_a_penalty_that_leaves_nothing():
    rng = np.random.default_rng(0)
    model = talweg.LinearRegressor(alpha="auto", l1_ratio=1)
    kept = [np.count_nonzero(model.fit(rng.normal(size=(200, 50)), rng.normal(size=200)).coef_) for _ in range(5)]
    assert np.median(kept) <= 2


def test_many_rows_need_one_fold_and_a_pass_or_two_a_value():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((60_000, 10))
    y = X[:, 0] + rng.logistic(size=len(X)) > 0
    order = np.argsort(y)
    search = talweg.LinearClassifier(alpha="auto").fit(X[order], y[order]).result_.search
    assert search.folds == 1 and search.passes < 2 * len(search.alphas)
    rare = X[:, 0] + rng.logistic(size=len(X)) > 7
    assert talweg.LinearClassifier(alpha="auto").fit(X, rare).result_.search.folds == FOLDS


def test_classes_against_the_rest_share_one_alpha_and_a_named_method_is_kept():
    case = draw_case(0, "softmax", shape=(150, 4), offset=None, l1_ratio=0.0)
    X = case.X / case.X.std(axis=0)
    model = talweg.LinearClassifier("squared_hinge", alpha="auto", optimizer="newton").fit(X, case.y)
    direct = talweg.LinearClassifier("squared_hinge", alpha=model.alpha_, optimizer="newton").fit(X, case.y)
    assert model.result_.method == "newton" and (model.coef_ == direct.coef_).all()


def test_degenerate_tables():
    assert talweg.LinearRegressor(alpha="auto").fit(np.ones((9, 2)), np.arange(9.0)).intercept_ == pytest.approx(4)
    assert talweg.LinearRegressor(alpha="auto").fit(np.eye(9), np.ones(9)).coef_ == pytest.approx(0)
    with pytest.raises(talweg.InputError, match="too few rows"):
        talweg.LinearClassifier(alpha="auto").fit([[0.0], [1.0]], [0, 1])
    with pytest.raises(talweg.InputError, match='or "auto"'):
        talweg.LinearRegressor(alpha="best").fit([[0.0], [1.0]], [0, 1])
    with pytest.raises(talweg.InputError, match="NaN in row 3"):
        talweg.LinearRegressor(alpha="auto").fit(np.where(np.arange(9) == 3, np.nan, 1)[:, None], np.arange(9.0))


def test_a_kink_on_wide_rows_is_chosen_as_exact_fits_would():
    rng = np.random.default_rng(0)
    X = (rng.random((500, 3000)) < np.minimum(0.5, 8 / np.arange(1, 3001))).astype(float)
    y = (X[:, :10] @ np.tile([1, -1], 5) + rng.normal(size=500) / 2 > 0).astype(int)
    search = talweg.LinearClassifier("hinge", alpha="auto").fit(csr(X), y).result_.search
    folds, losses = folds_of(y, Logistic(), True), np.zeros(500)
    for held in (folds == fold for fold in range(FOLDS)):
        peer = SVC(C=1 / (search.alpha * (~held).sum()), kernel="linear").fit(csr_matrix(X[~held]), y[~held])
        losses[held] = row_losses("hinge", y[held], peer.decision_function(X[held])[:, None])
    assert min(search.losses) == pytest.approx(losses.mean(), rel=0.05) and search.passes < 3000


@pytest.mark.parametrize(("loss", "rows"), [("squared", 200), ("squared", 30_000), ("squared_hinge", 200)])
def test_the_one_standard_error_rule_uses_the_spread_of_the_rows_held_out_losses(loss, rows):
    """Three classes are fitted against the rest, so a row's loss is the sum of three that go together."""
    rng = np.random.default_rng(0)
    X, weight = rng.standard_normal((rows, 8)), rng.integers(1, 4, rows).astype(float)
    y = X[:, 0] + X[:, 1] / 2 + rng.standard_normal(rows)
    kind = talweg.LinearRegressor if loss == "squared" else talweg.LinearClassifier
    y = y if loss == "squared" else np.digitize(y, [-0.7, 0.7])
    model, best = (kind(loss, alpha=rule, l1_ratio=1).fit(X, y, sample_weight=weight) for rule in ("1se", "auto"))
    search, lowest = model.result_.search, np.argmin(model.result_.search.losses)
    assert search.losses == best.result_.search.losses and model.alpha_ > best.alpha_ and model.result_.converged
    within = np.array(search.losses) <= search.losses[lowest] + search.standard_errors[lowest]
    assert model.alpha_ == max(np.array(search.alphas)[within])
    losses, scored = np.zeros(rows), np.zeros(rows, bool)
    for target in [y] if loss == "squared" else [1 * (y == k) for k in range(3)]:
        folds = folds_of(target, Squared(), loss != "squared", weight)
        for held in (folds == fold for fold in range(search.folds)):
            fit = Case(X, target, loss, search.alphas[lowest], 1.0, weight=weight * ~held).fit()
            losses += held * row_losses(loss, target, X @ np.atleast_2d(fit.coef_).T + fit.intercept_)
            scored |= held
    shares = weight * scored / (weight @ scored)
    assert search.standard_errors[lowest] == pytest.approx(
        np.linalg.norm(shares * (losses - shares @ losses)), rel=0.03
    )


def test_the_standard_error_counts_copies_of_rows_and_whole_groups():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.standard_normal(300), "town": np.arange(300) // 60, "n": 9})
    table["y"] = table["x"] + rng.standard_normal(300) * (1 + 2 * (table["town"] == 0))

    def error(rows, **options):
        model = talweg.fit(rows, "y", alpha="1se", **options)
        assert "within one standard error" in " ".join(model.summary().split())
        return model.result.search.standard_errors[-1] / model.result.search.losses[-1]

    counted = error(table, ignore="town", weight="n", weight_kind="counts")
    assert counted == pytest.approx(error(table.loc[table.index.repeat(9), ["x", "y"]]), rel=0.05)
    by_town = ((table["y"] - table["x"]) ** 2).groupby(table["town"]).mean()
    assert error(table, ignore="n", split_by="town") == pytest.approx(by_town.sem() / by_town.mean(), rel=0.1)
