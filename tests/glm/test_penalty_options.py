"""penalty_factor, bounds and groups, against closed forms, SciPy, statsmodels and the conic solver."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import statsmodels.api as sm
from reference import LOSSES, Case, assert_true, csr, draw_case, draw_options, draw_targets
from sklearn.base import clone

import talweg
from talweg import InputError, LinearClassifier, LinearRegressor, optim
from talweg.maths.methods.named import METHODS

INF = np.inf


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def data(rng):
    X = rng.standard_normal((200, 6)) + rng.standard_normal((200, 1))
    return X, X @ [1, -2, 0, 0.5, 0, -0.1] + 3 + rng.standard_normal(200)


@pytest.mark.parametrize("seed", range(7))
@pytest.mark.parametrize("loss", LOSSES)
def test_any_mix_converges_and_its_gap_is_true_wherever_it_stops(loss, seed):
    case, layout = draw_options(seed, draw_case(seed, loss)), csr if seed % 2 else np.asarray
    final = case.fit(layout)
    early = [case.fit_quietly(layout, max_epochs=epochs) for epochs in (1, 3)]
    early += [case.fit_quietly(layout, optimizer="subgradient", max_epochs=1, tol=tol) for tol in (0, 1e-3)]
    assert_true(case, [final, *early])
    assert final.result_.gap <= (1e-4 if loss in ("hinge", "quantile") else 1e-6) * final.result_.objective


@pytest.mark.parametrize("loss", LOSSES)
def test_bounds_alone_are_certified(loss):
    case = draw_options(1, draw_case(2, loss, (120, 6), alpha=0.0))
    assert_true(case, [case.fit(), case.fit_quietly(max_epochs=1), case.fit_quietly(max_epochs=3)])


@pytest.mark.parametrize("layout", [np.asarray, csr])
def test_ridge_with_factors_is_its_closed_form(data, layout):
    X, y = data
    factors, centred = np.array([0, 1, 10, 0, 0.1, 3]), X - X.mean(axis=0)
    expected = np.linalg.solve(centred.T @ centred / 200 + 0.5 * np.diag(factors), centred.T @ y / 200)
    model = LinearRegressor(alpha=0.5, penalty_factor=factors).fit(layout(X), y)
    np.testing.assert_allclose(model.coef_, expected, rtol=1e-9)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.6, 0.0])
def test_on_orthogonal_columns_each_group_is_shrunk_by_its_length(rng, l1_ratio):
    X = np.linalg.qr(rng.standard_normal((50, 6)))[0] * np.sqrt(50)
    groups, least_squares = np.array(["b", "a", "b", "c", "a", "b"]), np.array([2, 0.1, -1, 0.7, -0.2, 0.5])
    factors, expected = {"a": 1.0, "b": 0.5, "c": 0.0}, np.zeros(6)
    for label, factor in factors.items():
        own = least_squares[groups == label]
        kept = max(1 - 0.4 * factor * l1_ratio * np.sqrt(len(own)) / np.linalg.norm(own), 0)
        expected[groups == label] = own * kept / (1 + 0.4 * factor * (1 - l1_ratio))
    options = {"groups": groups, "penalty_factor": list(factors.values()), "fit_intercept": False}
    model = LinearRegressor(alpha=0.4, l1_ratio=l1_ratio, **options).fit(X, X @ least_squares)
    np.testing.assert_allclose(model.coef_, expected, rtol=1e-9, atol=0)


def test_the_defaults_spelled_out_change_nothing(data):
    spelled = {"penalty_factor": np.ones(6), "bounds": (-INF, None), "groups": list("fedcba")}
    plain, other = (LinearRegressor(alpha=0.1, l1_ratio=0.7, **options).fit(*data) for options in ({}, spelled))
    np.testing.assert_array_equal(plain.coef_, other.coef_)


@pytest.mark.parametrize("shape", [(200, 8), (40, 60), (30_000, 10), (1500, 700)])
def test_non_negative_least_squares(rng, shape):
    X = rng.standard_normal(shape) + 1
    y = X @ rng.standard_normal(shape[1]) + 3 * rng.standard_normal(shape[0])
    expected, _ = scipy.optimize.nnls(X, y)
    model = LinearRegressor(alpha=0, bounds=(0, INF), fit_intercept=False, tol=1e-10).fit(X, y)
    np.testing.assert_array_equal(model.coef_ == 0, expected == 0)
    np.testing.assert_allclose(model.coef_, expected, atol=1e-4)


@pytest.mark.parametrize("standardize", [False, True])
def test_bounds_are_in_the_users_units_and_are_met_exactly(data, standardize):
    X, y = data[0] * [1, 1e3, 1, 1e-3, 1, 1], data[1]
    low, high = [-1, -1.1e-3, 0.3, -INF, 0.7, -5], [0.3, 1, 0.9, 101.7, 0.7, 5]
    movable = [0, 1, 2, 3, 5]
    ends = [*np.take(low, movable), -INF], [*np.take(high, movable), INF]
    peer = scipy.optimize.lsq_linear(sm.add_constant(X[:, movable], False), y - 0.7 * X[:, 4], ends, "bvls", 1e-14)
    model = LinearRegressor(alpha=0, bounds=(low, high), standardize=standardize).fit(X, y)
    np.testing.assert_allclose(model.coef_[movable], peer.x[:-1], rtol=1e-8)
    assert peer.active_mask.any()
    np.testing.assert_array_equal(np.isin(model.coef_[movable], low + high), peer.active_mask[:-1] != 0)


@pytest.mark.parametrize(
    ("loss", "family"),
    [
        ("poisson", sm.families.Poisson()),
        ("logistic", sm.families.Binomial()),
        ("negative_binomial", sm.families.NegativeBinomial(alpha=1 / 2.5)),
    ],
)
def test_a_strong_lasso_leaves_statsmodels_fit_of_the_free_columns(rng, loss, family):
    X = rng.standard_normal((400, 5))
    y = draw_targets(rng, loss, X)
    peer = sm.GLM(y, sm.add_constant(X[:, [1, 3]]), family).fit(tol=1e-13).params
    model = Case(X, y, loss, 100.0, 1.0, penalty_factor=np.array([1, 0, 1, 0, 1])).fit()
    np.testing.assert_allclose(np.ravel(model.coef_), [0, peer[1], 0, peer[2], 0], rtol=1e-7, atol=0)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_a_free_column_of_ones_is_an_intercept(data, l1_ratio):
    X, y = data
    usual = LinearRegressor(alpha=0.1, l1_ratio=l1_ratio).fit(X, y)
    own = LinearRegressor(alpha=0.1, l1_ratio=l1_ratio, penalty_factor=[0] + 6 * [1], fit_intercept=False)
    np.testing.assert_allclose(own.fit(sm.add_constant(X), y).coef_, [usual.intercept_, *usual.coef_], rtol=1e-8)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize("size", [0.0, 1e-3, 1e-7, 1e-10])
def test_nearly_equal_free_columns_never_pass_for_equal_ones(rng, size, l1_ratio):
    x, u, other, noise = rng.standard_normal((4, 100))
    X, y, factors = np.column_stack([x, x + size * u, other]), u + other + noise / 10, np.array([0, 0, 1.0])
    plain = np.column_stack([x, (X[:, 1] - x) / (size or 1), other])
    best = Case(plain, y, "squared", 0.1, l1_ratio, penalty_factor=factors).optimum()
    result = Case(X, y, "squared", 0.1, l1_ratio, penalty_factor=factors).fit_quietly().result_
    assert result.objective - best <= result.gap + 1e-12
    assert result.converged if size in (0, 1e-3) else result.converged or "penalty_factor" in result.message


def test_free_columns_with_no_optimum_are_reported(rng):
    X = np.column_stack([rng.standard_normal(200), np.arange(200) < 10])
    counts = rng.poisson(2.0, 200) * (X[:, 1] == 0)
    result = Case(X, counts, "poisson", 0.1, penalty_factor=np.array([1, 0])).fit_quietly().result_
    assert (result.status, "without limit" in result.message or "far away" in result.message) == ("unproved", True)
    separated = Case(X, (X[:, 0] > 0) * 1, "logistic", 0.1, penalty_factor=np.array([0, 1]))
    assert separated.fit_quietly().result_.status == "separable"
    assert_true(bounded := replace(separated, bounds=(-INF, 30.0)), [bounded.fit()])


@pytest.mark.parametrize("option", ["groups", "bounds", "penalty_factor", "all"])
@pytest.mark.parametrize("loss", ["logistic", "softmax", "hinge", "poisson"])
def test_wide_sparse_rows_need_no_whole_hessian(rng, loss, option):
    X = rng.random((150, 900)) * (rng.random((150, 900)) < 0.01)
    X[:, :3] = rng.standard_normal((150, 3))
    options = {"groups": np.arange(900) // 3, "bounds": (0, 2.0), "penalty_factor": 1.0 * (np.arange(900) > 1)}
    chosen = options | {"penalty_factor": 1.0 * (np.arange(300) > 0)} if option == "all" else {option: options[option]}
    case = Case(X, draw_targets(rng, loss, X, 3), loss, 2e-3, 0.0 if option == "bounds" else 0.7, **chosen)
    assert_true(case, [case.fit(csr), case.fit(csr, tol=1e-2), case.fit_quietly(csr, max_epochs=2)])


@pytest.mark.parametrize("seed", [3, 6])
def test_a_sample_may_stand_in_for_the_rows(seed):
    case = draw_options(seed, draw_case(3, "squared", (30_000, 6), l1_ratio=0.5))
    case.penalty_factor[1:] += 1
    assert_true(case, [case.fit(), case.fit(tol=1e-2), case.fit_quietly(max_epochs=1)])


@pytest.mark.parametrize("groups", [None, np.array([0, 1, 1, 2, 2, 2])])
@pytest.mark.parametrize("method", METHODS)
def test_a_named_method_honours_each_option_or_refuses_it_by_name(rng, method, groups):
    X = rng.standard_normal((150, 6))
    factors = np.array([0, 1, 2.0]) if groups is not None else np.array([0, 1, 2, 1, 0, 0.5])
    bounds = np.array([-INF, 0, 0.1, -INF, -0.05, -INF]), np.array([INF, INF, 1, 0, 0.05, INF])
    case = Case(X, draw_targets(rng, "logistic", X, 2), "logistic", 0.02, 0.5, intercept=False)
    case = replace(case, penalty_factor=factors, bounds=bounds, groups=groups)
    if method == "sdca" or (
        groups is not None and method in ("sgd", "averaged-sgd", "adagrad", "adam", "saga", "svrg")
    ):
        with pytest.raises(InputError, match=f"^{method} .*{'penalty_factor' if groups is None else 'groups'}"):
            case.fit(optimizer=method)
        return
    if method == "full-adagrad":  # with a singular metric, the free columns alone would take every early step
        method = optim.FullAdaGrad(epsilon=0.1)
    late = case.fit(optimizer=method, tol=0.02, max_epochs=1000)
    early = [case.fit_quietly(optimizer=method, max_epochs=1, tol=tol) for tol in (0, 1e-6)]
    assert_true(case, [late, *early])


@pytest.mark.parametrize("optimizer", [optim.SGD(0.05), optim.SAGA(0.05), optim.SVRG(0.05), optim.SDCA()])
def test_sparse_sweeps_equal_dense_ones_within_bounds(rng, optimizer):
    X = rng.standard_normal((80, 12)) * (rng.random((80, 12)) < 0.2)
    factors, bounds = rng.uniform(0.1, 2, 12), (rng.choice([-0.1, 0, 0.02], 12), 0.1)
    case = Case(
        X, draw_targets(rng, "squared", X, 2), "squared", 0.01, 0.5, False, penalty_factor=factors, bounds=bounds
    )
    dense, sparse = (case.fit(layout, optimizer=optimizer, max_epochs=3, tol=0) for layout in (np.asarray, csr))
    np.testing.assert_allclose(sparse.coef_, dense.coef_, atol=1e-12)
    assert_true(case, [dense, sparse])


@pytest.mark.parametrize("loss", ["squared", "hinge"])
def test_alpha_is_chosen_with_the_options(rng, loss):
    X = rng.standard_normal((300, 9))
    y = X[:, 0] + X[:, 3] + rng.standard_normal(300)
    options = {"penalty_factor": np.array([0, 1, 1.0]), "groups": np.arange(9) // 3, "bounds": (-0.05, INF)}
    case = Case(X, y if loss == "squared" else 1 * (y > 0), loss, l1_ratio=1.0, **options)
    model = case.fit(alpha="auto")
    assert model.result_.search.alphas[0] > model.alpha_ > model.result_.search.alphas[-1]
    assert_true(replace(case, alpha=model.alpha_), [model])


def test_a_warm_start_is_brought_within_new_bounds(data):
    model = LinearRegressor(warm_start=True).fit(*data).set_params(bounds=(0, 0.2))
    np.testing.assert_allclose(model.fit(*data).coef_, clone(model).fit(*data).coef_, atol=1e-9)


def test_a_constant_column_rests_on_its_nearest_bound(data):
    X, y = np.column_stack([data[0], np.full(200, 3.0)]), data[1]
    case = Case(X, y, "squared", 0.1, 0.5, bounds=(np.array([-INF] * 6 + [2]), INF))
    assert case.fit().coef_[-1] == 2
    assert_true(case, [case.fit()])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty_factor": [1, 2]}, "penalty_factor must have one number for each of the 6 columns, and has 2"),
        ({"penalty_factor": 1.0}, "penalty_factor must have one number for each"),
        ({"penalty_factor": np.ones(6), "groups": list("aabbcc")}, "each of the 3 groups, and has 6"),
        ({"penalty_factor": [1, 1, -1, 1, 1, 1]}, "penalty_factor must be zero or more, and is -1 for column 2"),
        ({"penalty_factor": [1, np.nan, 1, 1, 1, 1]}, "penalty_factor holds NaN"),
        ({"penalty_factor": [1, INF, 1, 1, 1, 1]}, "penalty_factor holds infinity"),
        ({"penalty_factor": list("abcdef")}, "penalty_factor must be"),
        ({"bounds": (1, 0)}, "bounds leave no usable value for column 0.*low is 1 and high is 0"),
        ({"bounds": (0, [1, 1, 1, -1, 1, 1])}, "bounds leave no usable value for column 3"),
        ({"bounds": (INF, INF)}, "bounds leave no usable value"),
        ({"bounds": (np.nan, 1)}, "bounds leave no usable value"),
        ({"bounds": ([0, 0], 1)}, r"bounds must be \(low, high\).*6 columns"),
        ({"bounds": [(0, 1)] * 6}, r"bounds must be \(low, high\)"),
        ({"bounds": {2: (0, 9), 3: (-9, 9)}}, r"bounds must be \(low, high\).*dict"),
        ({"bounds": pd.DataFrame({0: np.zeros(6), 1: np.ones(6)})}, r"bounds must be \(low, high\)"),
        ({"penalty_factor": {"a": 1.0}}, "penalty_factor has the labels 'a', but the columns of X have no names"),
        ({"bounds": 0}, r"bounds must be \(low, high\)"),
        ({"bounds": ("0", "1")}, r"bounds must be \(low, high\)"),
        ({"bounds": (1e4, INF), "loss": "gamma"}, "overflows.*bounds"),
        ({"groups": [0, 1]}, "groups must have one number or text for each of the 6 columns, not 2"),
        ({"groups": [[0, 1, 2], [3, 4, 5]]}, "groups must have one"),
        ({"groups": 3}, "groups must have one"),
        ({"groups": [0, 0, 1, 1, "a", "a"]}, "groups must be all numbers or all text"),
        ({"groups": [0, 0, 1, 1, np.nan, 2]}, "groups must be.*missing"),
    ],
)
def test_a_bad_option_is_named(data, options, message):
    with pytest.raises(InputError, match=message):
        LinearRegressor(**options).fit(data[0], abs(data[1]))


def test_two_pairs_for_two_columns_are_not_misread(data):
    for pairs in [(0, 1), (0, 2)], ((0, None), (0, None)), [[0, None], [None, 1]], ((0, INF), (0, INF)):
        with pytest.raises(InputError, match="could also be a pair for each column"):
            LinearRegressor(bounds=pairs).fit(data[0][:, :2], data[1])
    scipys = LinearRegressor(bounds=scipy.optimize.Bounds(0, [0.1, 1])).fit(data[0][:, :2], data[1])
    own = LinearRegressor(bounds=([0, 0], [0.1, 1])).fit(data[0][:, :2], data[1])
    np.testing.assert_array_equal(scipys.coef_, own.coef_)


def test_labelled_options_are_matched_by_label(data):
    X, y, backwards = pd.DataFrame(data[0], columns=list("abcdef")), data[1], list("fedcba")
    plain = {"groups": list("zzkkmm"), "penalty_factor": [5, 1, 0], "bounds": ([0, -1, 0, 0, 0, 0], 0.9)}
    labelled = {
        "groups": pd.Series(list("mmkkzz"), backwards),
        "penalty_factor": {"z": 0, "k": 5, "m": 1},
        "bounds": (pd.Series([0, 0, 0, 0, -1, 0], backwards), 0.9),
    }
    boxed = plain | {"bounds": talweg.constraints.Box(*plain["bounds"])}
    expected, *others = (LinearRegressor(alpha=0.1, l1_ratio=1, **each).fit(X, y) for each in (plain, labelled, boxed))
    for model in others:
        np.testing.assert_array_equal(model.coef_, expected.coef_)
    with pytest.raises(InputError, match=r"has the labels 'u', .* but they must be 'a', 'b'"):
        LinearRegressor(penalty_factor=pd.Series(1.0, list("uvwxyz"))).fit(X, y)


@pytest.mark.parametrize("option", [{"penalty_factor": np.ones(6)}, {"bounds": (0, 1)}, {"groups": np.arange(6)}])
def test_partial_fit_refuses_them(data, option):
    with pytest.raises(InputError, match=f"partial_fit cannot honour {next(iter(option))}"):
        LinearClassifier(**option).partial_fit(data[0], data[1] > 3)


@pytest.mark.parametrize("theta", [0.3, 20.0])
def test_the_negative_binomial_fit_is_statsmodels(rng, theta):
    X, exposure = rng.standard_normal((500, 3)), rng.uniform(0.5, 4, 500)
    y = rng.negative_binomial(theta, theta / (theta + exposure * np.exp(X @ [0.5, -0.3, 0] + 1)))
    peer = sm.GLM(y, sm.add_constant(X), sm.families.NegativeBinomial(alpha=1 / theta), exposure=exposure).fit(
        tol=1e-13
    )
    for model in (
        LinearRegressor("negative_binomial", theta=theta),
        LinearRegressor(talweg.losses.NegativeBinomial(theta)),
    ):
        model.set_params(alpha=0).fit(X, y, offset=np.log(exposure))
        np.testing.assert_allclose([model.intercept_, *model.coef_], peer.params, rtol=1e-6)
        assert model.result_.objective == pytest.approx(peer.deviance / 1000, rel=1e-10)
