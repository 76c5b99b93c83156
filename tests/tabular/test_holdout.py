import numpy as np
import pandas as pd
import pytest

import talweg
from talweg import InputError
from talweg.tabular.features.holdout import RandomShare


def held(count, fraction, seed=0):
    return RandomShare(fraction, seed).is_held_out(np.arange(1, count + 1))


@pytest.mark.parametrize("fraction", [0.01, 0.2, 1 / 3, 0.37, 0.5, 0.9])
def test_every_stretch_has_its_share_however_the_rows_are_cut(fraction):
    whole = held(10_000, fraction)
    assert np.abs(whole.cumsum() - fraction * np.arange(1, 10_001)).max() <= 1.5
    parts = [RandomShare(fraction, 0).is_held_out(rows) for rows in np.split(np.arange(1, 10_001), [1, 8, 4321])]
    assert (np.concatenate(parts) == whole).all() and (held(10_000, fraction, 1) != whole).any()


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("species", {"alpha": "auto", "bins": "year:2"}),
        ("sex", {"class_weight": "balanced", "weight": "bill_depth_mm", "text": "island"}),
        ("body_mass_g", {"loss": "poisson", "exposure": "bill_depth_mm", "alpha": 0}),
        ("body_mass_g", {"loss": "quantile", "quantile": 0.8, "offset": "year"}),
    ],
)
def test_it_is_a_fit_on_the_other_rows_and_a_test_on_these(penguins, tmp_path, target, options):
    frame = pd.read_csv(penguins).dropna()
    test = held(len(frame), 0.25)
    talweg.fit(frame, target, holdout=0.25, **options).save(tmp_path / "m")
    model, expected = talweg.load(tmp_path / "m"), talweg.fit(frame[~test], target, **options)
    assert np.array_equal(model.coef, expected.coef) and model.encoding.width == expected.encoding.width
    assert model.holdout == pytest.approx(expected.evaluate(frame[test]))
    assert expected.holdout is None and f"{test.sum()} rows that nothing was learned from" in model.summary()
    blank = talweg.fit(frame[test].assign(c=0), target, ignore=[*frame.columns.drop(target)], alpha=1, **{
        name: value for name, value in options.items() if name in ("loss", "quantile", "weight", "exposure", "offset")
    })  # fmt: skip
    assert model.training.test[1].baseline == pytest.approx(blank.evaluate(frame[test].assign(c=0))["loss"], rel=1e-3)


def test_sparse_text_and_rows_on_disk(write):
    rng = np.random.default_rng(0)
    x, test = rng.normal(size=30_000), held(30_000, 0.3)
    lines = np.array([f"{int(a + rng.normal() > 0)} |a x:{a} |b w{i % 7}\n" for i, a in enumerate(x)])
    model = talweg.fit(write("".join(lines), "a.vw"), holdout=0.3, interact="a:b", memory="1MB")
    assert model.training.held == "from a temporary file"
    assert model.holdout == pytest.approx(model.evaluate(write("".join(lines[test]), "b.vw")))


def test_a_class_seen_only_among_the_held_out_rows_is_a_miss():
    y = np.where(np.arange(50) < 25, "a", "b")
    y[held(50, 0.2).argmax()] = "c"
    model = talweg.fit({"x": np.arange(50) < 25, "y": y}, "y", holdout=0.2)
    assert (model.classes, model.holdout["accuracy"]) == (("a", "b"), pytest.approx(0.9))
    assert "1 held-out row is not in the others" in model.summary()


def test_refusals():
    data = {"x": [1, 5, 2, 7, 3, 4, 1, 8], "y": [1, 2, 3, 4, 5, 6, 7, 28]}
    with pytest.raises(InputError, match="row of totals"):
        talweg.fit(data, "y", holdout=0.3)
    for fraction, match in (
        (20, "between 0 and 1"),
        (0, "between"),
        (1e-6, "no row to test"),
        (1 - 1e-6, "no row to fit"),
    ):
        with pytest.raises(InputError, match=match):
            talweg.fit(data, "x", holdout=fraction)
