from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import talweg
from talweg import InputError

LOG = sm.families.links.Log()
FAMILIES = {
    "logistic": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(LOG),
    "tweedie": sm.families.Tweedie(LOG, var_power=1.5),
}
#: Talweg's name for each of statsmodels' terms.
NAMES = {
    "Intercept": "(intercept)",
    "g[T.q]": "g=q",
    "g[T.r]": "g=r",
    "a": "a",
    "b": "b",
    "a:b": "a × b",
}
COLUMNS = {"reference": {"g": "p"}, "interact": "a:b", "alpha": 0}


def table(loss, n=400, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"a": rng.normal(50, 3, n), "b": rng.normal(0, 1e3, n), "g": rng.choice(list("pqr"), n)})
    z = (frame.a - 50) / 6 + frame.b / 3e3 + 0.4 * (frame.g == "q")
    drawn = {
        "logistic": lambda: (z + rng.logistic(size=n) > 0).astype(int),
        "classes": lambda: np.digitize(z + rng.logistic(size=n), [-0.5, 0.7]),
        "poisson": lambda: rng.poisson(np.exp(z)),
        "gamma": lambda: rng.gamma(2, np.exp(z)),
        "tweedie": lambda: rng.poisson(np.exp(z)) * rng.gamma(2, 1, n),
        "squared": lambda: 1e3 * (z + rng.normal(size=n) * np.exp(z / 2)),
    }
    return frame.assign(y=drawn[loss](), w=rng.uniform(0.2, 3, n), o=rng.normal(0, 0.3, n))


def assert_matches(found, peer):
    for theirs, ours in NAMES.items():
        expected = [peer.params[theirs], peer.bse[theirs], *peer.conf_int(0.1).loc[theirs]]
        assert [found[ours][key] for key in ("estimate", "error", "low", "high")] == pytest.approx(expected, rel=1e-6)
        assert found[ours]["p"] == pytest.approx(peer.pvalues[theirs], rel=1e-4)


@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
@pytest.mark.parametrize("plain", [True, False])
@pytest.mark.parametrize("loss", [*FAMILIES, "squared"])
def test_they_match_statsmodels(loss, plain):
    frame = table(loss)
    roles = {"ignore": "w,o"} if plain else {"weight": "w", "offset": "o"}
    model = talweg.fit(frame, "y", loss=loss, **COLUMNS, **roles)
    w, o = (np.ones(len(frame)), np.zeros(len(frame))) if plain else (frame.w, frame.o)
    for errors, cov_type in ("model", "nonrobust"), ("robust", "HC0"):
        if loss == "squared":
            peer = smf.wls("y ~ a * b + g", frame.assign(y=frame.y - o), weights=w).fit(cov_type=cov_type)
        else:
            peer = smf.glm("y ~ a * b + g", frame, family=FAMILIES[loss], var_weights=w, offset=o)
            peer = peer.fit(cov_type=cov_type, tol=1e-13, tol_criterion="params")
        assert_matches(model.intervals(errors, 0.9), peer)
    scale = None if loss == "logistic" else peer.scale if loss == "squared" else peer.pearson_chi2 / peer.df_resid
    assert model.dispersion == (scale and pytest.approx(scale, rel=1e-6))


def test_an_exposure_is_an_offset_of_its_logarithm():
    frame = table("poisson", 30_000)  # too many for the solver to reach rounding level by itself
    model = talweg.fit(frame, "y", loss="poisson", exposure="w", ignore="o", tol=1e-3, **COLUMNS)
    for errors, cov_type in ("model", "nonrobust"), ("robust", "HC0"):
        peer = smf.glm("y ~ a * b + g", frame, family=FAMILIES["poisson"], exposure=frame.w).fit(cov_type=cov_type)
        assert_matches(model.intervals(errors, 0.9), peer)
    assert model.intervals()["g=q"]["exp"] == pytest.approx(np.exp(peer.params["g[T.q]"]))
    assert model.result.objective == pytest.approx(peer.deviance / 2 / frame.w.sum(), rel=1e-12)
    on_disk = talweg.fit(frame, "y", loss="poisson", exposure="w", ignore="o", memory="2MB", **COLUMNS)
    assert on_disk.training.held == "from a temporary file"
    assert_matches(on_disk.intervals("robust", 0.9), peer)


@pytest.mark.parametrize(("errors", "cov_type"), [("model", "nonrobust"), ("robust", "HC0")])
def test_classes_against_one_match_a_multinomial_logit(errors, cov_type):
    frame = table("classes")
    found = talweg.fit(frame, "y", loss="logistic", ignore="w,o", **COLUMNS).intervals(errors, against=0)
    peer = smf.mnlogit("y ~ a * b + g", frame).fit(cov_type=cov_type, disp=False, tol=1e-12)
    for theirs, ours in NAMES.items():
        assert [found[ours][k]["estimate"] for k in (1, 2)] == pytest.approx(peer.params.loc[theirs].tolist(), rel=1e-6)
        assert [found[ours][k]["error"] for k in (1, 2)] == pytest.approx(peer.bse.loc[theirs].tolist(), rel=1e-6)


def test_a_polynomial_matches_exact_arithmetic():
    x = list(range(21))
    y = [sum(t**k for k in range(6)) + (-1) ** t * (700 + 31 * t) for t in x]
    rows = [[Fraction(sum(t ** (i + j) for t in x)) for j in range(6)] + [i == j for j in range(6)] for i in range(6)]
    for i in range(6):
        rows[i] = [each / rows[i][i] for each in rows[i]]
        rows = [
            row if k == i else [a - row[i] * b for a, b in zip(row, rows[i], strict=True)] for k, row in enumerate(rows)
        ]
    inverse, X = np.array(rows)[:, 6:], np.array([[t**k for k in range(6)] for t in x], object)
    residual = y - X @ (inverse @ (X.T @ y))
    expected = np.sqrt((inverse.diagonal() * (residual @ residual) / 15).astype(float))
    model = talweg.fit({f"x{k}": [t**k for t in x] for k in range(1, 6)} | {"y": y}, "y", alpha=0)
    assert [each["error"] for each in model.intervals().values()] == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("logistic", {"alpha": 0.05}),
        ("logistic", {"class_weight": {1: 4}}),
        ("squared", {"loss": "huber"}),
        ("classes", {"loss": "squared_hinge"}),
    ],
)
def test_they_are_the_spread_between_samples(kind, options):
    models = [talweg.fit(table(kind, 600, seed), "y", ignore="w,o", **options) for seed in range(40)]
    for name in "a", "g=q":
        found = [model.intervals()[name] for model in models]
        found = [each[2] for each in found] if kind == "classes" else found
        assert np.std([each["estimate"] for each in found]) / np.mean([each["error"] for each in found]) == (
            pytest.approx(1, abs=0.3)
        )
        assert "p" not in found[0]
    assert "leave out the penalty's pull" in " ".join(models[0].summary().split())


def test_only_the_columns_that_repeat_each_other_lose_theirs():
    frame = table("squared")[["a", "b", "y"]]
    expected = talweg.fit(frame, "y", alpha=0).intervals()
    model = talweg.fit(frame.assign(twice=2 * frame.b, one=7), "y", alpha=0)
    found = model.intervals()
    assert [name for name, each in found.items() if np.isnan(each["error"])] == ["b", "twice", "one"]
    assert found["a"] == pytest.approx(expected["a"]) and found["(intercept)"] == pytest.approx(expected["(intercept)"])
    assert "none for 'b', 'twice', 'one'" in " ".join(model.summary().split())


@pytest.mark.filterwarnings("ignore::talweg.ConvergenceWarning")
@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"l1_ratio": 0.5}, "L1 penalty"),
        ({"loss": "hinge"}, "kink"),
        ({"max_epochs": 1}, "not proved"),
        ({"alpha": 0, "ignore": "w"}, "separable"),
        ({"categorical": "a,b,w,o,c,d", "ignore": ()}, "up to 2,000"),
        ({"optimizer": "newton"}, "newton's own result"),
        ({"errors": "none"}, "asked"),
    ],
)
def test_they_are_left_out_with_the_reason(options, why):
    frame = table("logistic").assign(o=lambda frame: frame.y + frame.w / 10, c=range(400), d=range(400))
    model = talweg.fit(frame, "y", **{"ignore": "o,c,d"} | options)
    assert why in " ".join(model.summary().split()) and "std error" not in model.summary()
    with pytest.raises(InputError, match=why):
        model.intervals()


def test_no_row_to_spare():
    assert "no row is left" in talweg.fit({"x": [1, 2], "y": [3, 5]}, "y", loss="squared", alpha=0).errors.omitted


def test_a_large_penalised_fit_has_them_only_if_asked():
    rng = np.random.default_rng(0)
    data = {"g": rng.integers(1200, size=3000), "y": rng.normal(size=3000)}
    assert "set the errors option" in talweg.fit(data, "y", categorical="g").errors.omitted
    assert talweg.fit(data, "y", categorical="g", errors="robust").intervals()["(intercept)"]["error"] > 0


def test_they_are_saved_and_bad_requests_refused(tmp_path):
    model = talweg.fit(table("squared"), "y", loss="huber")
    model.save(tmp_path / "m")
    loaded = talweg.load(tmp_path / "m")
    assert loaded.intervals() == model.intervals()
    for options, match in ({"errors": "model"}, "likelihood"), ({"level": 95}, "level"), ({"against": 1}, "classes"):
        with pytest.raises(InputError, match=match):
            loaded.summary(**options)
    with pytest.raises(InputError, match="model, robust or none"):
        talweg.fit("no such file", "y", errors="HC3")


def test_the_summary_says_when_model_based_errors_are_too_small():
    x, noise = np.random.default_rng(0).normal(size=(2, 5000))
    even, uneven = (" ".join(talweg.fit({"x": x, "y": x + each}, "y").summary().split()) for each in (noise, x * noise))
    assert "times these" not in even and "up to 1.7 times these" in uneven  # the fourth moment is 3
