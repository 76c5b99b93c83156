"""A value means the same in training and in prediction, and one that training never saw gets a note."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import talweg


@pytest.fixture(params=[0, 1e-4], ids="alpha={}".format)
def fitted(request, tmp_path):
    """A model of a rising target on some dates, after it has been through its file."""

    def fitted(dates, **options):
        y = np.arange(len(dates)) + np.random.default_rng(0).normal(size=len(dates))
        if isinstance(dates, pd.DatetimeIndex):
            y += 10 * dates.hour + 3 * dates.day_of_week
        talweg.fit(pd.DataFrame({"t": dates, "y": y}), "y", loss="squared", alpha=request.param, **options).save(
            tmp_path / "m"
        )
        return talweg.load(tmp_path / "m")

    return fitted


def same(model, caplog, new, known):
    """Check that `new` is predicted as `known` is, which needs no note, and return the notes on it."""
    caplog.clear()
    expected = model.predict(pd.DataFrame({"t": known}))
    assert not caplog.messages
    assert model.predict(pd.DataFrame({"t": new})) == pytest.approx(expected, rel=1e-12)
    return caplog.messages


def test_an_unseen_month_gets_the_nearest_end_of_training(fitted, caplog):
    model = fitted(pd.date_range("2024-01-01", "2024-06-30"))
    mondays = ["2024-07-01", "2024-12-30", "2023-12-25", "2023-07-03"]
    assert same(model, caplog, mondays, ["2024-06-24"] * 2 + ["2024-01-01"] * 2) == [
        "column 't': 4 rows had a month that training did not see, and got the nearest that it did"
    ]


def test_a_gap_at_the_turn_of_the_year_gets_a_month_with_its_own_year(fitted, caplog):
    model = fitted(pd.date_range("2023-12-01", "2023-12-31").append(pd.date_range("2024-04-01", "2024-04-30")))
    assert len(same(model, caplog, ["2024-01-01", "2024-03-04"], ["2023-12-04", "2024-04-01"])) == 1


def test_after_several_years_an_unseen_month_gets_the_nearest_in_the_calendar(fitted, caplog):
    days = pd.date_range("2022-01-01", "2024-12-31")
    model = fitted(days[days.month.isin([1, 2, 3, 7])])
    new, known = ["2023-12-04", "2023-05-01", "2023-06-05"], ["2023-01-02", "2023-03-06", "2023-07-03"]
    assert "3 rows had a month" in same(model, caplog, new, known)[0]


def test_unseen_weekdays_and_hours(fitted, caplog):
    times = pd.date_range("2024-03-01", "2024-03-31", freq="h")
    model = fitted(times[(times.day_of_week < 5) & (times.hour >= 9) & (times.hour <= 17)])
    new = ["2024-03-09 12:00", "2024-03-10 20:00", "2024-03-12 07:30", "2024-03-12"]
    known = ["2024-03-08 12:00", "2024-03-11 17:00", "2024-03-12 09:00", "2024-03-12 17:00"]
    weekdays, hours = same(model, caplog, new, known)
    assert "2 rows had a weekday" in weekdays and "3 rows had an hour" in hours


def test_parts_that_were_constant(fitted, caplog):
    model = fitted(pd.date_range("2024-01-01", periods=5, freq="7D"))
    assert len(same(model, caplog, ["2024-02-06 10:00"], ["2024-01-01"])) == 3
    assert "had a year" in same(model, caplog, ["2025-01-06"], ["2024-01-01"])[0]


def test_a_year_that_cannot_be_told_from_the_month_is_not_extended(fitted, caplog):
    model = fitted(pd.date_range("2023-07-01", "2024-06-30"))
    assert "did not see in that month" in same(model, caplog, ["2024-07-01"], ["2023-07-03"])[0]


def test_the_trend_of_several_years_is_extended(fitted, caplog):
    model = fitted(pd.date_range("2021-01-01", "2023-06-30"))
    before, last = model.predict({"t": ["2022-09-05", "2023-09-04"]})
    assert not caplog.messages
    assert model.predict({"t": ["2024-09-02"]}) == pytest.approx(2 * last - before)
    assert caplog.messages == [
        "column 't': 1 row had a year that training did not see, to which the trend was extended"
    ]


def test_typed_and_written_dates_are_alike(fitted, caplog):
    days = pd.date_range("2024-01-01", "2024-06-30")
    for model in fitted(days), fitted(list(days.strftime("%d.%m.%Y")), date_format="%d.%m.%Y"):
        for spelling in days, days.date, days.strftime("%Y/%m/%d"), days.strftime("%Y-%m-%dT00:00:00"):
            assert not same(model, caplog, spelling, days.strftime("%Y-%m-%d"))


def test_an_instant_is_read_in_the_zone_of_training(fitted, caplog):
    times = pd.date_range("2024-03-01", "2024-04-30", freq="5h", tz="Europe/Paris")  # the clocks change in between
    model = fitted(times)
    for spelling in times.tz_convert("UTC"), [each.isoformat() for each in times.tz_convert("Asia/Tokyo")]:
        assert not same(model, caplog, spelling, times)
    assert "kept the hour as written" in same(model, caplog, times.tz_localize(None), times)[0]
    winter = [each.isoformat() for each in times[:100]]
    assert "got the same instant" in same(fitted(winter), caplog, times[:100].tz_convert("UTC"), winter)[0]


def test_times_from_several_zones_keep_their_own_clocks(fitted, caplog):
    times = pd.date_range("2024-03-01", periods=200, freq="h")
    model = fitted([f"{each}{zone}" for each in times for zone in ("+09:00", "-05:00")])
    assert "kept the hour as written" in same(model, caplog, ["2024-03-02 10:00Z"], ["2024-03-02 10:00+09:00"])[0]


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        (["01", "02", "10"], [1, 2, 10]),
        ([1, 2, 10], ["01", "2.00", "1e1"]),
        (["0.50", "1.25", "2.10"], [0.5, 1.25, 2.1]),
        ([True, False], [1, 0]),
        ([1, 0], ["TRUE", "false"]),
        (["2024-01-01", "2024-01-02"], pd.date_range("2024-01-01", periods=2)),
    ],
)
def test_a_category_in_another_spelling(fitted, caplog, trained, given):
    (note,) = same(fitted(trained, categorical="t"), caplog, given, trained)
    assert "got the category of the same value" in note


def test_spellings_that_training_told_apart_stay_apart(fitted, caplog):
    model = fitted(["1.1", "1.10", "2", "2"], categorical="t")
    assert len(set(model.predict({"t": ["1.1", "1.10"]}))) == 2 and not caplog.messages
    model.predict({"t": ["1.100"]})
    assert "treated as no category" in caplog.text


def test_a_number_on_an_edge_has_one_bin_in_any_precision():
    x = np.arange(1, 9) / 10
    tables = [pa.table({"x": pa.array(x, kind), "y": np.arange(8) ** 2}) for kind in (pa.float32(), pa.float64())]
    found = [talweg.fit(first, "y", bins="x:8", alpha=0).predict(second) for first in tables for second in tables]
    np.testing.assert_allclose(found, [np.arange(8) ** 2] * 4, atol=1e-6)


def test_a_record_of_dates_that_contradicts_itself_is_refused(fitted):
    term = fitted(pd.date_range("2024-01-01", periods=9)).encoding["t"]
    for damage in {"seen": (0,)}, {"span": ()}, {"offsets": (10**6,)}:
        with pytest.raises(ValueError, match="column 't'"):
            replace(term, **damage)
