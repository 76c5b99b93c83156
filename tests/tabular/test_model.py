import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import talweg
from talweg import InputError


@pytest.fixture(scope="module")
def frame(penguins):
    return pd.read_csv(penguins).dropna()


@pytest.fixture(scope="module")
def model(frame):
    return talweg.fit(frame, "body_mass_g")


def test_columns_are_matched_by_name(model, frame):
    other = frame.iloc[:, ::-1].drop(columns="body_mass_g").assign(extra=object()).rename(columns=str.upper)
    assert np.array_equal(model.predict(other), model.predict(frame))


def test_a_missing_column_is_named(model, frame):
    with pytest.raises(InputError, match="no column 'island'"):
        model.predict(frame.drop(columns="island"))


def test_one_column_never_stands_for_two():
    model = talweg.fit({"x": [1, 2, 3], "X": [2, 0, 1], "y": [1, 2, 4]}, "y")
    with pytest.raises(InputError, match="no column 'X'"):
        model.predict({"x": [1]})


def test_an_unseen_category_is_no_category_and_is_counted(model, frame, caplog):
    dream = frame[frame["island"] == "Dream"].head(3)
    expected = model.predict(dream) - model.coefficients["island=Dream"]
    assert model.predict(dream.assign(island="Atlantis")) == pytest.approx(expected)
    assert "'island': 3 rows had a category that training did not see" in caplog.text


def test_a_newly_missing_number_is_the_mean_and_is_counted(model, frame, caplog):
    expected = model.predict(frame.head(2).assign(year=frame["year"].mean()))
    assert model.predict(frame.head(2).assign(year=None)) == pytest.approx(expected)
    assert "'year': 2 missing cells" in caplog.text


def test_a_word_where_training_had_numbers(model, frame):
    with pytest.raises(InputError, match="row 2, column 'year': 'soon'"):
        model.predict(frame.head(2).assign(year=[2007, "soon"]))


def test_na_is_a_category_apart_from_an_empty_cell():
    data = {"region": ["NA", "", "EU", "NA"], "y": [1, 2, 4, 1]}
    assert talweg.fit(data, "y", alpha=0, tol=1e-12).predict(data) == pytest.approx(data["y"])


def test_the_users_marks_hold_for_new_data():
    model = talweg.fit({"x": [1, 2, 3, -999], "y": [1, 2, 3, 9]}, "y", na="-999", alpha=0, tol=1e-12)
    assert model.predict({"x": [-999]}) == pytest.approx([9])


def test_columns_without_names_must_not_have_shifted(write):
    path = write("1,2,3\n2,1,5\n3,5,4\n4,4,9\n")
    last = talweg.fit(path, "c3")
    assert last.predict(write("1,2\n", "new.csv")) == pytest.approx(last.predict(path)[:1])
    with pytest.raises(InputError, match="which is which with names"):
        talweg.fit(path, "c1", ignore="c3").predict(write("2,3\n", "new.csv"))


def test_measures_of_two_classes(frame):
    frame = frame[["sex", "island", "flipper_length_mm"]].assign(w=np.arange(len(frame)) % 3 + 1)
    model = talweg.fit(frame, "sex", weight="w")
    y, chance, weight = frame["sex"], model.predict_proba(frame)[:, 1], {"sample_weight": frame["w"]}
    assert model.evaluate(frame) == pytest.approx(
        {
            "rows": len(frame),
            "loss": metrics.log_loss(y, chance, **weight),
            "accuracy": metrics.accuracy_score(y, model.predict(frame), **weight),
            "auc": metrics.roc_auc_score(y, chance, **weight),
        }
    )


def test_measures_of_three_classes(frame):
    model = talweg.fit(frame, "island", alpha=0.01)
    y = frame["island"]
    assert model.evaluate(frame) == pytest.approx(
        {
            "rows": len(frame),
            "loss": metrics.log_loss(y, model.predict_proba(frame)),
            "accuracy": metrics.accuracy_score(y, model.predict(frame)),
        }
    )


def test_one_class_against_the_rest(frame):
    frame = frame[["island", "bill_depth_mm"]]
    model = talweg.fit(frame, "island", loss="squared_hinge", alpha=0.01)
    loss = 0
    for label in model.classes:
        slope, intercept = (model.coefficients[name][label] for name in ("bill_depth_mm", "(intercept)"))
        margin = np.where(frame["island"] == label, 1, -1) * (slope * frame["bill_depth_mm"] + intercept)
        loss += np.mean(np.maximum(1 - margin, 0) ** 2)
    assert model.evaluate(frame)["loss"] == pytest.approx(loss)
    with pytest.raises(InputError, match="only logistic loss gives probabilities"):
        model.predict_proba(frame)


def test_measures_of_counts(frame):
    y, exposure = frame["body_mass_g"], frame["bill_depth_mm"]
    model = talweg.fit(frame, "body_mass_g", loss="poisson", exposure="bill_depth_mm")
    predicted = model.predict(frame)
    deviance = metrics.mean_poisson_deviance(y / exposure, predicted / exposure, sample_weight=exposure)
    assert model.evaluate(frame) == pytest.approx(
        {
            "rows": len(frame),
            "loss": deviance / 2,
            "rmse": metrics.root_mean_squared_error(y, predicted),
            "mae": metrics.mean_absolute_error(y, predicted),
            "deviance": deviance,
        }
    )


def test_huber_loss_is_measured_in_the_users_units(frame):
    model = talweg.fit(frame, "body_mass_g", loss="huber", delta=0.2)
    error, delta = np.abs(model.predict(frame) - frame["body_mass_g"]), 0.2 * frame["body_mass_g"].std(ddof=0)
    expected = np.where(error < delta, error**2 / 2, delta * (error - delta / 2)).mean()
    assert model.evaluate(frame)["loss"] == pytest.approx(expected)


@pytest.fixture(scope="module")
def spam():
    return talweg.fit({"note": ["win cash", "see you"] * 5, "kind": ["spam", "ham"] * 5}, "kind", text="note")


@pytest.mark.parametrize("column", ["win cash", b"win", {0: "win"}, {"win", "cash"}, 7])
def test_a_single_value_is_not_taken_apart_into_rows(spam, column):
    with pytest.raises(InputError, match="column 'note' must be a list"):
        spam.predict({"note": column})


def test_each_wrong_way_of_giving_text_names_the_right_one(spam, write):
    with pytest.raises(InputError, match=r"no such file.*\{'note': \[\.\.\.\]\}"):
        spam.predict(["win cash"])
    lines = write("win cash\nsee you, then\n")
    with pytest.raises(InputError, match="no header, give names"):
        spam.predict(lines)
    with pytest.raises(InputError, match="give sep='tab'"):
        spam.predict(lines, names="note")
    assert spam.predict(lines, names="note", sep="tab").tolist() == ["spam", "ham"]
    with pytest.raises(InputError, match="looks like a row: name the columns with names"):
        spam.evaluate(write("ham\tsee you\nspam\twin\nham\tyou\n"))
    with pytest.raises(InputError, match=r"'kind'\. Its columns"):
        spam.evaluate(write("label\tnote\nspam\twin\nham\tyou\n"))


def test_a_tariff_names_its_reference_bin_and_how_to_quote_without_exposure():
    policies = {"age": [20, 30, 40, 50], "years": [1, 2, 1, 2], "claims": [1, 3, 0, 1]}
    model = talweg.fit(policies, "claims", exposure="years", loss="poisson", bins="age:2", alpha=0)
    assert "'age' (2, against 'age <= 30')" in model.summary()
    with pytest.raises(InputError, match=r"no column 'years'.*per_exposure=True"):
        model.predict({"age": [25]})
    assert model.predict({"age": [25]}, per_exposure=True) == pytest.approx([4 / 3], rel=1e-3)
