"""What an additive model finds, against the functions that made its data and against other smoothers."""

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import BSpline
from scipy.optimize import minimize_scalar
from scipy.special import expit

import talweg


def fit(table, y, **options):
    return talweg.fit(pd.DataFrame(table).assign(y=y), "y", model="additive", **options)


def error(found, truth):
    return np.sqrt(np.mean((found - truth) ** 2)) / np.std(truth)


def used(model):
    return {name for name, term in model.terms.items() if term["edf"] > 0.5}


TARGETS = {
    "squared": (lambda r, z: z + r.normal(size=len(z)) / 2, lambda z: z),
    "huber": (lambda r, z: z + r.standard_t(2, len(z)) / 3, lambda z: z),
    "quantile": (lambda r, z: z + r.laplace(size=len(z)) / 2, lambda z: z),
    "poisson": (lambda r, z: r.poisson(np.exp(z)), np.log),
    "negative_binomial": (lambda r, z: r.negative_binomial(1, 1 / (1 + np.exp(z))), np.log),
    "gamma": (lambda r, z: r.gamma(3, np.exp(z) / 3), np.log),
    "tweedie": (lambda r, z: r.gamma(2 * r.poisson(np.exp(z)), 0.5), np.log),
    "binomial": (lambda r, z: r.binomial(8, expit(z)) / 8, lambda p: np.log(p / (1 - p))),
}


@pytest.mark.parametrize("loss", TARGETS)
def test_every_loss_for_numbers_finds_the_curves_and_the_pair_and_nothing_else(made, loss):
    (table, score, random), (new, truth, _), (draw, link) = made(), made(seed=1), TARGETS[loss]
    model = fit(table, draw(random, score), loss=loss)
    assert model.result.converged
    assert used(model) - {"c"} == {"a", "b", "a × c"}
    assert error(link(model.predict(new)), truth) < 0.2


@pytest.mark.parametrize("loss", ["logistic", "hinge", "squared_hinge"])
@pytest.mark.parametrize("cuts", [[0.0], [-0.5, 0.5]])
def test_classes_are_told_apart_almost_as_well_as_by_the_truth(made, loss, cuts):
    (table, score, random), (new, truth, _) = made(), made(seed=1)
    y, new_y = (np.digitize(each + random.logistic(size=len(each)) / 4, cuts) for each in (score, truth))
    model = fit(table, y, loss=loss)
    assert model.result.converged
    allowance = 0.08 if loss != "logistic" and len(cuts) > 1 else 0.02  # a middle class is hard to fit against the rest
    assert (model.predict(new) == new_y).mean() > (np.digitize(truth, cuts) == new_y).mean() - allowance


def test_a_curve_is_close_to_a_dense_penalised_spline_chosen_by_reml():
    random = np.random.default_rng(0)
    x = np.linspace(0, 1, 250)
    y = np.sin(6 * x) + random.normal(size=len(x)) / 2
    B = BSpline.design_matrix(x, np.linspace(-0.1, 1.1, 37), 3, extrapolate=True).toarray()
    D = np.diff(np.eye(B.shape[1]), 2, axis=0)

    def spline(log_penalty):
        H = B.T @ B + np.exp(log_penalty) * D.T @ D
        coef = np.linalg.solve(H, B.T @ y)
        criterion = (len(y) - 2) * np.log(y @ (y - B @ coef)) + np.linalg.slogdet(H)[1] - len(D) * log_penalty
        return criterion, B @ coef, np.trace(np.linalg.solve(H, B.T @ B)) - 1

    _, curve, freedom = spline(minimize_scalar(lambda each: spline(each)[0], bounds=(-5, 15)).x)
    model = fit({"x": x}, y)
    assert np.abs(model.predict({"x": x}) - curve).max() < 0.06
    assert model.terms["x"]["edf"] == pytest.approx(freedom, rel=0.2)


@pytest.mark.parametrize("levels", [40, 1500])
def test_a_category_gets_the_credibility_of_the_analysis_of_variance(levels):
    random, size = np.random.default_rng(0), 8
    y = random.normal(size=(levels, 1)) / 2 + random.normal(size=(levels, size))
    names = [f"level {i}" for i in range(levels)]
    credibility = 1 - y.var(axis=1, ddof=1).mean() / (size * y.mean(axis=1).var(ddof=1))
    model = fit({"c": np.repeat(names, size)}, y.ravel())
    found = model.predict({"c": [*names, "a new one"]}) - y.mean()
    np.testing.assert_allclose(found, np.append(credibility * (y.mean(axis=1) - y.mean()), 0), rtol=0.04, atol=1e-4)
    assert model.terms["c"]["edf"] == pytest.approx(credibility * (levels - 1), rel=0.04)


def test_a_straight_line_takes_few_degrees_of_freedom_and_one_if_asked():
    random = np.random.default_rng(0)
    x = np.where(random.random(2000) < 0.1, np.nan, random.normal(5, 3, 2000))
    y = np.nan_to_num(2 * x, nan=3.0) + random.normal(size=len(x))
    assert fit({"x": x}, y).terms["x"]["edf"] < 4
    model, known = fit({"x": x}, y, linear="x"), ~np.isnan(x)
    (slope, intercept), covariance = np.polyfit(x[known], y[known], 1, cov=True)
    assert model.coefficients["x"] == pytest.approx(slope, rel=1e-3)
    assert model.intervals()["x"]["error"] == pytest.approx(covariance[0, 0] ** 0.5, rel=0.05)
    np.testing.assert_allclose(
        model.predict({"x": [100, None]}), [intercept + 100 * slope, y[~known].mean()], rtol=0.01
    )


def test_noise_alone_is_seldom_fitted_and_its_p_values_are_seldom_small(made):
    models = [fit(table, random.normal(size=500)) for table, _, random in (made(500, seed) for seed in range(30))]
    terms = [term for model in models for term in model.terms.values()]
    assert not any(term["kind"] == "pair" for term in terms)
    assert np.mean([term["edf"] > 0 for term in terms]) < 0.12
    assert np.mean([term["p_value"] < 0.05 for term in terms]) < 0.09


def test_bands_cover_the_true_effects_about_as_often_as_they_say():
    covered = []
    for seed in range(30):
        random = np.random.default_rng(seed)
        x, level, effects = random.normal(size=800), random.integers(0, 10, 800), random.normal(size=10) / 2
        score = np.sin(2 * x) + effects[level]
        y, loss = (random.poisson(np.exp(score)), "poisson") if seed % 2 else (random.normal(score), "squared")
        model = fit({"x": x, "c": level}, y, loss=loss, categorical="c")
        curve, category = model.effects("x", level=0.9), model.effects("c", level=0.9)
        truths = np.sin(2 * curve["at"]) - np.sin(2 * x).mean(), effects - effects[level].mean()
        pairs = zip((curve, category), truths, strict=True)
        covered.append([band["share"] @ ((band["low"] < truth) & (truth < band["high"])) for band, truth in pairs])
    np.testing.assert_allclose(np.mean(covered, axis=0), 0.9, atol=0.05)


def test_a_spike_has_its_own_effect_and_the_tail_stays_level_beyond_the_data():
    random = np.random.default_rng(0)
    x = np.where(random.random(5000) < 0.9, 0.0, random.lognormal(5, 2, 5000))
    model = fit({"x": x}, np.where(x > 0, np.log(x + 1e-9) / 4, 3.0) + random.normal(size=len(x)) / 5)
    at = np.array([0, 20, 200, 5000])
    np.testing.assert_allclose(model.predict({"x": at}), [3, *np.log(at[1:]) / 4], atol=0.15)
    assert list(model.predict({"x": [-1e9, 1e30]})) == list(model.predict({"x": [0, x.max()]}))


@pytest.mark.parametrize("loss", ["squared", "logistic", "quantile"])
def test_monotone_columns_are_so_everywhere_even_against_the_data(made, loss):
    table, score, random = made(2000)
    y = random.normal(score + table.a * np.log(table.b) / 2)
    table = table.assign(b=table.b.mask(random.random(len(y)) < 0.1))
    model = fit(table, y > 0 if loss == "logistic" else y, loss=loss, increasing="a", decreasing="b", interact="a:b")
    assert model.result.converged
    assert "a × b" in model.terms and "a × c" in used(model)
    grid = [np.linspace(-4, 4, 41), [*np.geomspace(1e-3, 1e3, 25), np.nan], [*"pqrs", "new"]]
    rows = pd.MultiIndex.from_product(grid, names=[*"abc"]).to_frame(index=False).assign(useless=0.0, id="i1")
    scores = (model.predict_proba(rows)[:, 1] if model.classes else model.predict(rows)).reshape(41, 26, 5)
    assert np.diff(scores, axis=0).min() > -1e-12
    assert np.diff(scores[:, :-1], axis=1).max() < 1e-12
    assert np.ptp(scores, axis=0).max() > 0.3


def test_columns_that_repeat_each_other_are_not_all_left_out(made):
    table, score, random = made()
    y = random.normal(score, 0.5)
    copies = table.assign(**{f"a{i}": table.a for i in range(4)})
    assert error(fit(copies, y).predict(copies), fit(table, y).predict(table)) < 0.05


@pytest.mark.parametrize("loss", ["huber", "quantile"])
@pytest.mark.parametrize("size", [1e6, 1e60])
def test_wild_targets_do_not_move_a_robust_fit(made, loss, size):
    table, score, random = made()
    y = random.normal(score, 0.5)
    model = fit(table, np.append([size] * 3, y[3:]), loss=loss)
    assert model.result.converged
    assert error(model.predict(table), fit(table, y, loss=loss).predict(table)) < 0.04


@pytest.mark.parametrize("loss", ["squared", "gamma", "poisson"])
def test_units_do_not_matter(made, loss):
    table, score, random = made()
    table = table.assign(b=(10 * table.b).round(), e=random.uniform(0.5, 2, len(table)))
    y, options = TARGETS[loss][0](random, score), {"weight" if loss == "squared" else "exposure": "e", "loss": loss}
    other = table.assign(a=1e4 + table.a * 1e3, b=table.b * 0.1e-20, e=table.e * 365)
    expected = fit(table, y, **options).predict(table) * 1e3
    np.testing.assert_allclose(fit(other, y * 1e3, **options).predict(other), expected, rtol=1e-4, atol=0.1)


def test_counts_give_the_fit_of_so_many_copies_and_offsets_are_added():
    random = np.random.default_rng(0)
    x, offset = random.integers(0, 12, 4000), random.integers(0, 2, 4000) / 2
    table = pd.DataFrame({"x": x, "o": offset, "y": 1 * (random.random(4000) < expit(np.sin(x / 2) + offset))})
    counted = table.value_counts().reset_index()
    whole = fit(table, table.y, offset="o")
    short = fit(counted, counted.y, offset="o", weight="count", weight_kind="counts")
    np.testing.assert_allclose(short.predict_proba(table), whole.predict_proba(table), atol=0.015)
    np.testing.assert_allclose(whole.predict_proba(table)[:, 1], expit(np.sin(x / 2) + offset), atol=0.06)


def test_predictions_have_the_objective_that_was_certified_with_every_kind_of_column():
    """The numbers have few values, so that each is a knot."""
    random, rows = np.random.default_rng(0), 3000
    when = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 3 * 365 * 24, rows), "h"))
    words, code = random.integers(0, 40, (rows, 3)), random.integers(0, 60, rows)
    table = pd.DataFrame({name: random.integers(1, 30, rows) for name in ("curve", "line", "binned", "logged")})
    table = table.assign(when=when, day=when.dt.normalize().to_numpy()[::-1], c=random.choice(list("pqr"), rows))
    score = table.curve * table.binned / 200 + table.line / 9 + np.log(table.logged) + (code % 3) * (table.c == "p")
    score += (when.dt.hour > 11) * (when.dt.day_of_week > 4) + when.dt.year / 2 + table.day.dt.month / 6
    table = table.mask(random.random(table.shape) < 0.05).assign(code=[f"k{each}" for each in code])
    table = table.assign(note=[f"w{a} w{b}" for a, b, _ in words], title=[f"t{c}" for *_, c in words])
    y = random.normal(score + (words < 9).sum(axis=1), 0.5)
    options = {"text": "note,title", "linear": "line", "bins": {"binned": [5, 12.5, 20]}, "log": "logged"}
    model = fit(table, y, max_categories=30, interact=["line:logged", "day:c"], **options)

    terms = model.terms
    kinds = {"curve": "curve", "line": "linear", "binned": "bins", "when": "dates", "code": "category", "note": "text"}
    assert {name: terms[name]["kind"] for name in kinds} == kinds
    assert {"when weekday × when hour", "curve × binned", "c × code", "title"} <= used(model)
    penalty = sum(term["penalty"] * term["importance"] ** 2 for term in terms.values() if term["importance"])
    objective = (np.mean((model.predict(table) - y) ** 2) + penalty) / 2 / y.var()
    assert objective == pytest.approx(model.result.objective, rel=1e-8)
    # Many rows are predicted from their codes.
    np.testing.assert_allclose(model.predict(pd.concat([table] * 20))[-rows:], model.predict(table), rtol=1e-12)


@pytest.mark.parametrize(
    "effect", [lambda k: 5 * (k == 37), lambda k: 2 * (k % 10 == 0), lambda k: k % 2, lambda k: k > 60]
)
def test_effects_of_single_values_and_jumps_are_found(effect):
    random, values = np.random.default_rng(0), np.arange(100)
    k = random.integers(0, 100, 3000)
    model = fit({"k": k}, random.normal(effect(k), 0.1))
    np.testing.assert_allclose(model.predict({"k": values}), effect(values), atol=0.09)


def test_a_monotone_pair_gives_its_other_column_no_effect_of_its_own(made):
    table, _, random = made()
    truth = table.a * (1 + 2 * (table.c == "p"))
    model = fit(table, random.normal(truth), increasing="a")
    assert np.abs(model.effects("c")["effect"]).max() < 0.2
    assert error(model.predict(table), truth) < 0.08
    assert model.terms["a"]["p_value"] is None


@pytest.mark.parametrize("options", [{"loss": "logistic"}, {"loss": "quantile", "quantile": 0.98}])
def test_useless_columns_beside_real_ones_get_no_tiny_p_values(options):
    terms = []
    for random in map(np.random.default_rng, range(25)):
        table = pd.DataFrame(random.normal(size=(800, 5)), columns=["x", *"abcd"])
        y = np.sin(2 * table.x) + random.logistic(size=800)
        found = fit(table, y > 0 if options["loss"] == "logistic" else y, **options).terms
        terms += [found[name] for name in "abcd"]
    assert min(term["p_value"] for term in terms) > 1e-5
    assert np.mean([term["edf"] > 0 for term in terms]) < 0.15


def test_counts_place_the_knots_as_copies_would():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.normal(size=600), "n": random.integers(1, 6, 600)})
    y = random.normal(np.sin(2 * table.x), 0.3)
    copies = fit({"x": table.x.repeat(table.n).to_numpy()}, y.repeat(table.n))
    counted = fit(table, y, weight="n", weight_kind="counts")
    assert error(counted.predict(table), copies.predict(table)) < 0.02
