from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from reference import CLASSIFIERS, LOSSES, Case, csr, draw_case, row_losses
from scipy.sparse import csr_matrix
from sklearn.datasets import dump_svmlight_file
from sklearn.linear_model import Lasso, Ridge
from sklearn.svm import SVC

import talweg
from talweg.blocks.memory import MemoryRows
from talweg.glm.paths.newton import WorkingSetNewton
from talweg.glm.paths.warm_starts import WarmStarts
from talweg.glm.selection import fold_path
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


def held_out_losses(case, alpha):
    """Each row's loss under a certified fit to a copy of the rows of the other folds."""
    kind = Poisson() if case.loss == "poisson" else Squared()
    folds, losses = folds_of(case.y, kind, case.loss in CLASSIFIERS, case.weight), np.zeros(len(case.y))
    for held in (folds == fold for fold in range(FOLDS)):
        rest = {name: getattr(case, name)[~held] for name in ("X", "y", "weight", "offset")}
        fit = replace(case, alpha=alpha, **rest).fit(tol=1e-9)
        scores = case.X[held] @ np.ravel(fit.coef_) + fit.intercept_ + case.offset[held]
        losses[held] = row_losses(case.loss, case.y[held], scores[:, None])
    return losses


def sparse_truth(loss, shape, **options):
    rng = np.random.default_rng(0)
    X, offset = rng.standard_normal(shape) * (rng.random(shape) < 0.5), rng.normal(0, 0.3, shape[0])
    z = X[:, :3] @ [2, -2, 1] + offset + rng.standard_normal(shape[0]) / 2
    y = {"logistic": 1 * (z > 0), "poisson": rng.poisson(np.exp(z / 3))}.get(loss, z)
    return Case(X, y, loss, weight=rng.integers(0, 4, shape[0]) * 1.0, offset=offset, **{"l1_ratio": 1.0} | options)


@pytest.mark.parametrize(
    ("loss", "shape", "layout", "options"),
    [
        ("squared", (70, 90), np.asarray, {}),
        ("squared", (200, 12), csr, {"l1_ratio": 0.5}),
        ("squared", (200, 12), np.float32, {"intercept": False, "bounds": (0, np.inf)}),
        ("logistic", (80, 400), csr, {}),
        ("logistic", (150, 12), np.asarray, {"groups": np.arange(12) // 3}),
        ("poisson", (80, 90), np.asarray, {"l1_ratio": 0.5}),
        ("huber", (70, 90), np.asarray, {"penalty_factor": np.arange(90) % 30 / 10}),
    ],
)
def test_screened_folds_give_the_losses_of_a_naive_loop(loss, shape, layout, options, monkeypatch):
    monkeypatch.setattr(WarmStarts, "rough", None)
    case = sparse_truth(loss, shape, **options)
    search = case.fit(layout, alpha="1se").result_.search
    lowest = int(np.argmin(search.losses))
    for k in {0, lowest // 2, lowest, min(lowest + 2, len(search.alphas) - 1)}:
        losses = held_out_losses(case, search.alphas[k])
        mean, scored = case.shares @ losses, 1 / np.square(case.shares).sum()
        error = np.linalg.norm(case.shares * (losses - mean)) * np.sqrt(scored / (scored - 1))
        assert search.losses[k] == pytest.approx(mean, rel=0.01)
        assert search.standard_errors[k] == pytest.approx(error, rel=0.02)


def test_a_wide_lasso_chooses_as_scikit_learn_does_and_stops_once_the_loss_has_risen(monkeypatch):
    rng, solve, tried = np.random.default_rng(0), WorkingSetNewton.solve, []
    X = rng.standard_normal((600, 700))
    y = X[:, :8].sum(axis=1) + 2 * rng.standard_normal(600)
    monkeypatch.setattr(WorkingSetNewton, "solve", lambda *given: tried.append(given[1]) or solve(*given))
    search = talweg.LinearRegressor(alpha="auto", l1_ratio=1).fit(X, y).result_.search
    assert len(search.alphas) < 14 and min(tried) > search.alphas[-1] / 4
    folds, losses = folds_of(y, Squared(), False), np.zeros(len(search.alphas))
    for held in (folds == fold for fold in range(FOLDS)):
        peer = Lasso(warm_start=True)
        for k, alpha in enumerate(search.alphas):
            peer.set_params(alpha=alpha).fit(X[~held], y[~held])
            losses[k] += np.square(peer.predict(X[held]) - y[held]).sum() / 2 / len(y)
    np.testing.assert_allclose(search.losses, losses, rtol=0.005)
    assert search.alpha == search.alphas[losses.argmin()]


def test_a_wide_file_gets_one_search_in_memory_and_on_disk(tmp_path, monkeypatch):
    """Only the rows in memory are screened."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((120, 600))
    dump_svmlight_file(X, X[:, :3].sum(axis=1) + rng.standard_normal(120), file := str(tmp_path / "rows.svm"))
    with monkeypatch.context() as patch:
        patch.setattr(WorkingSetNewton, "solve", None)
        on_disk = talweg.fit(file, alpha="auto", l1_ratio=1, memory="1MB").result.search
    monkeypatch.setattr(WarmStarts, "rough", None)
    in_memory = talweg.fit(file, alpha="auto", l1_ratio=1).result.search
    assert in_memory.alphas[0] == on_disk.alphas[0] and in_memory.alpha == on_disk.alpha
    assert min(in_memory.losses) == pytest.approx(min(on_disk.losses), rel=0.01)


@pytest.mark.parametrize("wrong", [0.0, np.nan])
def test_the_general_solver_takes_the_alphas_at_which_screening_fails(wrong, monkeypatch):
    case, solve = sparse_truth("squared", (70, 90)), WorkingSetNewton.solve
    expected = case.fit(alpha="auto").result_.search

    def failing(*arguments):
        fit = solve(*arguments)
        fails = fit.alpha == expected.alphas[3] or fit.alpha < expected.alphas[5]
        return fit._replace(w=fit.w * wrong, settled=False) if fails else fit

    monkeypatch.setattr(WorkingSetNewton, "solve", failing)
    search = case.fit(alpha="auto").result_.search
    assert search.alpha == expected.alpha
    np.testing.assert_allclose(search.losses[:9], expected.losses[:9], rtol=0.02)


@pytest.mark.parametrize("limit", ["MAX_SURPLUS", "MAX_COPY"])
def test_the_general_solver_takes_over_once_too_many_columns_are_in_use(limit, monkeypatch):
    case, solve, tried = sparse_truth("logistic", (30, 400), l1_ratio=0.05), WorkingSetNewton.solve, []
    monkeypatch.setattr(WorkingSetNewton, "solve", lambda *given: tried.append(given[1]) or solve(*given))
    expected, screened_to = case.fit(alpha="auto").result_.search, min(tried)
    tried.clear()
    monkeypatch.setattr(fold_path, "_screening_pays", lambda *given: True)
    monkeypatch.setattr(fold_path, limit, 0)
    search = case.fit(alpha="auto").result_.search
    assert min(tried) > screened_to
    np.testing.assert_allclose(search.losses[:8], expected.losses[:8], rtol=0.02)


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
