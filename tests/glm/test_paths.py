from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse as sp
from reference import LOSSES, PARAMETERS, Case, csr, draw_case, draw_options, draw_targets
from sklearn.linear_model import lasso_path

import talweg
from talweg.glm import fit_path
from talweg.glm.paths import newton, screened, subsets
from talweg.glm.quadratic import working_set
from talweg.maths.losses.base import Loss


def path_of(case, layout=np.asarray, **options):
    names = ["l1_ratio", "standardize", "offset", "penalty_factor", "bounds", "groups"]
    options = {name: getattr(case, name) for name in names} | PARAMETERS | options
    loss = case.loss.replace("softmax", "logistic")
    return talweg.path(layout(case.X), case.y, loss, fit_intercept=case.intercept, sample_weight=case.weight, **options)


def assert_true_at(case, path, *places):
    """Each of these points has its real objective, and a gap that covers its distance from the conic solver's."""
    for k in places:
        here, (low, high) = replace(case, alpha=path.alphas[k]), case.ends()
        reached = here.objective(path.coefs[k], path.intercepts[k])
        assert ((low <= path.coefs[k]) & (path.coefs[k] <= high)).all()
        assert path.objectives[k] == pytest.approx(reached, rel=1e-9, abs=1e-13)
        assert reached - here.optimum() <= path.gaps[k] + 1e-12 * reached + 1e-15


@pytest.fixture
def no_general_solver(monkeypatch):
    monkeypatch.setattr(fit_path.PathTask, "_in_general", None)


def regression(rows, columns, seed=0, density=1.0):
    rng = np.random.default_rng(seed)
    X = (rng.standard_normal((rows, columns)) + rng.standard_normal((rows, 1))) * (
        rng.random((rows, columns)) < density
    )
    return X, X[:, :5] @ [3, -2, 2, 1, -1] + rng.standard_normal(rows) + 1


@pytest.mark.parametrize("seed", range(len(LOSSES)))
def test_every_loss_has_true_gaps_under_any_options(seed):
    case = draw_options(seed, draw_case(seed, LOSSES[seed], (60, 8), l1_ratio=[1.0, 0.5][seed % 2]))
    path = path_of(case, csr if seed % 3 else np.asarray, alphas=6, eps=0.01)
    assert path.converged.all() and (np.diff(path.alphas) < 0).all()
    assert_true_at(case, path, 0, -1)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_the_working_set_solver_proves_its_own_points_at_any_tolerance(loss, seed, no_general_solver):
    case = draw_case(seed, loss, [(30, 45), (150, 12)][seed % 2], l1_ratio=[1.0, 0.5, 1.0][seed % 3], standardize=True)
    columns, tol = case.X.shape[1], [1e-6, 0.05][seed // 4]
    case = replace(case, **[{}, {"groups": np.arange(columns) % 7}, {"bounds": (0, 2)}][seed % 3])
    path = path_of(case, csr if seed % 4 > 1 else np.asarray, alphas=12, eps=0.01, tol=tol)
    assert (path.gaps <= tol * path.objectives).all()
    assert_true_at(case, path, 5, -1)


@pytest.mark.parametrize("tol", [1e-6, 0.3])
@pytest.mark.parametrize(("loss", "shape"), [("squared", (200, 8)), ("squared", (40, 60)), ("poisson", (80, 30))])
def test_and_those_with_columns_that_have_no_penalty(loss, shape, tol, no_general_solver):
    X, low = regression(*shape)[0] + 3, np.where(np.arange(shape[1]) % 2, 0, -np.inf)
    case = Case(X, draw_targets(np.random.default_rng(0), loss, X), loss, l1_ratio=1.0, bounds=(low, np.inf))
    case = replace(case, penalty_factor=1.0 * (np.arange(shape[1]) > 3), intercept=tol < 0.1)
    path = path_of(case, alphas=10, eps=0.03, tol=tol)
    assert (path.gaps <= tol * path.objectives).all()
    assert_true_at(case, path, 3, -1)


@pytest.mark.parametrize("rows", [12, 200])
@pytest.mark.parametrize("factor", [0, 1])
def test_the_gap_is_true_of_coefficients_that_are_off(rows, factor, monkeypatch, no_general_solver):
    """The solver's intercept and first coefficient are moved, so that the dual point needs real balancing."""
    X, y = regression(rows, 8)
    case = Case(X + 1, y, "squared", l1_ratio=1.0, penalty_factor=np.append(factor, np.ones(7)))
    solve = newton.WorkingSetNewton.solve

    def off(*arguments):
        fit = solve(*arguments)
        return fit._replace(w=fit.w + 0.002 * (fit.columns == 0), intercept=fit.intercept + 0.002)

    monkeypatch.setattr(newton.WorkingSetNewton, "solve", off)
    path = path_of(case, alphas=[0.5], tol=0.5)
    assert replace(case, alpha=0.5).optimum() < path.objectives[0] - 1e-6
    assert_true_at(case, path, 0)


@pytest.mark.parametrize("loss", ["softmax", "quantile", "hinge"])
def test_the_general_solver_on_a_few_columns_is_proved_against_them_all(loss, monkeypatch):
    X = regression(40, 150)[0]
    case = Case(X, draw_targets(np.random.default_rng(0), loss, X[:, :3], 3), loss, l1_ratio=1.0)
    widths, fit_on = [], subsets.SubsetStarts._fit_on
    monkeypatch.setattr(subsets.SubsetStarts, "_fit_on", lambda *given: widths.append(len(given[1])) or fit_on(*given))
    monkeypatch.setattr(working_set, "MIN_GROWTH", 1)  # so that the first copies miss some columns
    path = path_of(case, alphas=[0.2, 0.16, 0.13, 0.1], tol=1e-3)
    assert path.converged.all() and len(widths) > 4 and max(widths) < 90
    assert_true_at(case, path, -1)


def test_a_hinge_path_goes_on_once_every_row_is_met():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((20, 24)) * 10 ** rng.uniform(0, 1, 24)
    case = Case(X, draw_targets(rng, "hinge", X), "hinge", l1_ratio=1.0)
    path = path_of(case, alphas=12, eps=0.003)
    margins = (2 * case.y - 1) * (X @ path.coefs[-3] + path.intercepts[-3])
    assert path.converged.all() and margins.min() > 0.999
    assert_true_at(case, path, -1)


@pytest.mark.parametrize("layout", [np.float32, sp.csc_array])
@pytest.mark.parametrize(("loss", "rows"), [("squared", 30), ("squared", 200), ("logistic", 30), ("softmax", 30)])
def test_wild_scales_and_rows_of_no_weight(loss, rows, layout):
    rng, X = np.random.default_rng(0), regression(rows, 40, density=0.6)[0]
    y, weight = draw_targets(rng, loss, X[:, :3], 3), np.append(np.ones(4), np.arange(rows - 4) % 3)
    X[weight == 0] *= 1e6
    X = (np.column_stack([X, X[:, 0], np.full(rows, 7.0)]) * 10 ** rng.uniform(-6, 6, 42)).astype(np.float32)
    case = Case(X.astype(float), y, loss, l1_ratio=1.0, weight=weight, standardize=True)
    path = path_of(case, layout, alphas=5, eps=0.05)
    assert path.converged.all() and path.nonzero[-1] > 2 and not path.coefs[..., -1].any()
    assert_true_at(case, path, -1)


def test_an_orthogonal_design_gives_soft_thresholding():
    X, y = np.linalg.qr(regression(64, 20)[0])[0] * 8, regression(64, 20, 1)[1]
    path, least_squares = talweg.path(X, y, fit_intercept=False), X.T @ y / 64
    assert path.alphas == pytest.approx(np.abs(least_squares).max() * np.geomspace(1, 1e-4, 100))
    expected = np.sign(least_squares) * np.maximum(np.abs(least_squares) - path.alphas[:, None], 0)
    np.testing.assert_allclose(path.coefs, expected, atol=1e-6)
    assert (path.intercepts == 0).all() and (path.nonzero == (expected != 0).sum(axis=1)).all()


@pytest.mark.parametrize("shape", [(40, 300), (3000, 12)])
@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, np.float32, csr, sp.csc_matrix, pd.DataFrame])
def test_every_layout_agrees_with_scikit_learn(shape, layout, no_general_solver):
    X, y = regression(*shape, density=0.5)
    X = X.astype(np.float32).astype(float)
    path = talweg.path(layout(X), y, alphas=10, eps=0.03)
    theirs = lasso_path(X - X.mean(axis=0), y - y.mean(), alphas=path.alphas, tol=1e-10, max_iter=10**5)[1].T
    np.testing.assert_allclose(path.coefs, theirs, atol=1e-4)
    np.testing.assert_allclose(path.intercepts, y.mean() - theirs @ X.mean(axis=0), atol=1e-4)


@pytest.mark.parametrize("loss", ["squared", "poisson", "softmax", "hinge", "quantile"])
@pytest.mark.parametrize("option", ["none", "penalty_factor", "bounds", "groups"])
def test_the_first_alpha_is_the_least_that_leaves_no_penalised_coefficient(loss, option):
    factors = np.array([0, 1, 2, 1, 0.5, 1.0])
    options = {
        "penalty_factor": factors,
        "bounds": (np.tile([0, -1], 3), np.tile([1, 0], 3)),
        "groups": np.arange(6) // 2,
    }
    X, weight = regression(60, 6)[0] * [1, 10, 0.1, 1, 1, 1] + 2, np.arange(60) % 3 + 0.5
    case = Case(X, draw_targets(np.random.default_rng(0), loss, X, 3), loss, l1_ratio=0.7, weight=weight)
    offset = np.random.default_rng(0).normal(size=(60, 4) if loss == "softmax" else 60) * (loss != "hinge")
    case = replace(case, offset=offset, **{option: options[option]} if option in options else {})
    path, penalised = path_of(case, alphas=2, eps=0.95), (factors > 0) | (option != "penalty_factor")
    assert path.converged.all() and not path.coefs[0][..., penalised].any()
    assert replace(case, alpha=path.alphas[1]).optimum() < path.objectives[0] * (1 - 1e-7)
    assert_true_at(case, path, 0)


def test_columns_that_screening_drops_are_found_again(monkeypatch, no_general_solver):
    """Column 1 says nothing of y until column 0 is in. Then its gradient rises faster than the strong rule allows."""
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((50, 200)), rng.standard_normal(50)
    X[:, 1] -= y * (X[:, 1] @ y) / (y @ y)
    X[:, 0] = 3 * y + X[:, 1]
    X[:, 1] *= 60
    case = Case(X, y, "squared", l1_ratio=1.0, intercept=False)
    monkeypatch.setattr(screened, "EXPECTED", 1.0)
    path = path_of(case, alphas=12, eps=0.05)
    gradients = np.abs((y - path.coefs @ X.T) @ X) / 50
    dropped = gradients[:-1] < (2 * path.alphas[1:] - path.alphas[:-1])[:, None]
    assert (dropped & (path.coefs[1:] != 0)).any()
    assert_true_at(case, path, 1, 2, -1)


def test_the_gap_covers_a_column_that_the_solver_never_saw(monkeypatch):
    X, y = regression(40, 100)
    case = Case(X, y, "squared", l1_ratio=1.0)
    chosen = newton.WorkingSetNewton.set_working
    without_first = lambda self, wanted, alphas: chosen(self, wanted & (np.arange(100) > 0), alphas)  # noqa: E731
    monkeypatch.setattr(newton.WorkingSetNewton, "set_working", without_first)
    path = path_of(case, alphas=[0.3], tol=0.999)
    assert path.coefs[0, 0] == 0 and replace(case, alpha=0.3).optimum() < 0.9 * path.objectives[0]
    assert_true_at(case, path, 0)


@pytest.mark.parametrize(("mean", "noise"), [(1e9, 1.0), (0.0, 1e-9), (1e5, 1e-5)])
def test_inner_products_prove_nothing_false_when_they_cancel(mean, noise):
    """The objective is worked out again in extended precision, and a tight fit of the centred rows is the optimum."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((500, 4)) + mean
    y = (X - mean) @ [1, 2, 3, 4] + noise * rng.standard_normal(500)
    path = talweg.path(X, y, alphas=[1, 1e-3, 1e-9, 1e-13])
    centred, alphas = X.astype(np.longdouble) - mean, path.alphas[:, None]
    for alpha, w, b, gap, objective in zip(
        alphas, path.coefs, path.intercepts, path.gaps, path.objectives, strict=True
    ):
        best = talweg.LinearRegressor(alpha=alpha[0], l1_ratio=1).fit(X - mean, y)
        shifted = [(w, b + mean * w.astype(np.longdouble).sum()), (best.coef_, best.intercept_)]
        ours, lowest = (np.mean((centred @ u + c - y) ** 2) / 2 + alpha[0] * np.abs(u).sum() for u, c in shifted)
        assert ours - lowest <= gap <= 1e-6 * objective


def test_copies_constants_and_empty_columns_do_no_harm(no_general_solver):
    X, y = regression(30, 40)
    X = np.column_stack([X, X[:, :3], -X[:, 1], np.full(30, 0.1), np.zeros(30)])
    for layout in (np.asarray, csr):
        path = path_of(case := Case(X, y, "squared", l1_ratio=1.0), layout, alphas=15, eps=1e-3)
        assert not path.coefs[:, -2:].any()
        assert_true_at(case, path, -1)


def test_a_ridge_path_runs_from_almost_nothing_to_almost_least_squares():
    X, y = regression(200, 6)
    path, centred = talweg.path(X, y, l1_ratio=0, alphas=20, tol=1e-10), X - X.mean(axis=0)
    exact = [
        np.linalg.solve(centred.T @ centred + 200 * alpha * np.eye(6), centred.T @ y) for alpha in [*path.alphas, 0]
    ]
    np.testing.assert_allclose(path.coefs, exact[:-1], atol=1e-4)
    assert np.abs(exact[0]).max() < 0.05 * np.abs(exact[-1]).max() and np.allclose(exact[-2], exact[-1], atol=1e-3)


def test_given_alphas_are_sorted_and_may_repeat_or_be_zero():
    X, y = regression(100, 6)
    path = talweg.path(X, y, alphas=[0, 0.1, 1e6, 0.1])
    assert path.alphas.tolist() == [1e6, 0.1, 0.1, 0] and path.converged.all() and path.nonzero[0] == 0
    np.testing.assert_allclose(path.coefs[-1], np.linalg.lstsq(X - X.mean(axis=0), y)[0], atol=1e-6)


@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
def test_labels_names_and_class_weights_are_as_in_the_classifier(loss):
    X = pd.DataFrame(regression(120, 5)[0], columns=list("abcde"))
    y = np.array(list("wxyz"))[draw_targets(np.random.default_rng(0), "softmax", X.to_numpy(), 3)]
    options = {
        "l1_ratio": 0.9,
        "class_weight": "balanced",
        "penalty_factor": dict(zip("edcba", range(1, 6), strict=True)),
    }
    path = talweg.path(X, y, loss, alphas=4, eps=0.05, **options)
    model = talweg.LinearClassifier(loss, alpha=path.alphas[-1], **options).fit(X, y)
    assert path.classes.tolist() == list("wxyz") and path.feature_names.tolist() == list("abcde")
    assert path.coefs.shape == (4, 4, 5) and path.intercepts.shape == (4, 4) and path.nonzero[0] == 0
    assert abs(path.objectives[-1] - model.result_.objective) <= path.gaps[-1] + model.result_.gap
    np.testing.assert_allclose(path.coefs[-1], model.coef_, atol=1e-3)


def test_an_arrow_table_and_a_multi_index_have_one_name_for_each_column():
    X, y = regression(50, 6)
    pairs = pd.MultiIndex.from_product([["a", "b"], [1, 2, 3]])
    for table, names in [
        (pa.table(dict(zip("uvwxyz", X.T, strict=True))), list("uvwxyz")),
        (pd.DataFrame(X, columns=pairs), pairs.tolist()),
    ]:
        path = talweg.path(table, y, alphas=[1e3], penalty_factor={name: 1.0 * (name != names[2]) for name in names})
        assert path.feature_names.tolist() == names and np.flatnonzero(path.coefs[0]).tolist() == [2]


@pytest.mark.parametrize("state", [None, np.random.RandomState(0)])
def test_random_state_is_as_in_the_estimators(state):
    X, y = regression(50, 6)
    np.testing.assert_allclose(talweg.path(X, y, alphas=3, random_state=state).coefs, talweg.path(X, y, alphas=3).coefs)


def test_no_fit_has_converged_if_a_free_column_separates_the_classes():
    """The coefficient grows from fit to fit, until the objective and its gap both underflow to zero."""
    X, _ = regression(40, 6)
    with pytest.warns(talweg.ConvergenceWarning, match="12 of the path's 12 fits.*separable"):
        path = talweg.path(X, X[:, 0] > 0, "logistic", alphas=12, penalty_factor=[0, 1, 1, 1, 1, 1])
    assert not path.converged.any()


def test_a_loss_of_ones_own():
    class Doubled(Loss):
        floor = 0.0

        def value(self, y, z):
            return (z - y) * (z - y)

        def slope(self, y, z):
            return 2 * (z - y)

        def curvature(self, y, z):
            return 0 * z + 2.0

    X, y = regression(50, 8)
    own, plain = talweg.path(X, y, Doubled(), alphas=5), talweg.path(X, y, alphas=5)
    assert own.converged.all() and own.alphas == pytest.approx(2 * plain.alphas)
    np.testing.assert_allclose(own.coefs, plain.coefs, atol=1e-5)


def test_threads_give_the_same_path_and_leave_the_data_alone():
    X, y = regression(300, 3000)
    twice = sp.coo_array(X / 2)
    repeated = sp.csr_array((np.repeat(twice.data, 2), np.repeat(twice.col, 2), np.arange(301) * 6000), X.shape)
    one = talweg.path(X, y, alphas=8, eps=0.1, n_jobs=1)
    for layout in (X, repeated):
        np.testing.assert_allclose(talweg.path(layout, y, alphas=8, eps=0.1, n_jobs=3).coefs, one.coefs, atol=1e-4)
    assert repeated.nnz == 2 * X.size


def test_a_fit_that_is_not_proved_says_so():
    X, y = regression(80, 6)
    with pytest.warns(talweg.ConvergenceWarning, match="of the path's 2 fits did not converge") as caught:
        path = talweg.path(X, y, "quantile", alphas=[0.01, 0.001], max_epochs=1)
    assert not path.converged.any() and caught[0].filename == __file__
    assert "0 converged" in repr(path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *[({"alphas": alphas}, "alphas") for alphas in (0, [], [-1.0], [np.nan], 0.1, "auto", [[1.0]], True, 10**9)],
        ({"eps": 2}, "eps must be"),
        ({"eps": 0.1, "alphas": [1.0]}, "default grid"),
        ({"tol": 0}, "tol must be above 0"),
        ({"l1_ratio": 2}, "l1_ratio"),
        ({"penalty_factor": np.zeros(5)}, "no path"),
        ({"class_weight": "balanced"}, "loss for classes"),
        ({"loss": "poisson"}, "under the poisson loss"),
        ({"loss": "logistic", "y": np.ones(20)}, "only one class"),
        ({"loss": "logistic", "y": np.arange(20) % 2, "sample_weight": np.arange(20) % 2}, "class 0 has no weight"),
        ({"y": np.full(20, np.nan)}, "y"),
        *[
            (
                {"X": layout(np.diag([1, 1, np.nan, 1, 1])[np.arange(rows) % 5]), "y": np.arange(rows)},
                "NaN in row 2, column 2",
            )
            for layout in (np.asarray, sp.csc_array)
            for rows in (5, 20)
        ],
    ],
)
def test_bad_input_is_refused_by_name(options, message):
    X, y = regression(20, 5)
    with pytest.raises(talweg.InputError, match=message):
        talweg.path(**{"X": X, "y": y} | options)
