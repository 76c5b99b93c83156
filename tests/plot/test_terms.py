"""The charts of a model's terms."""

from pathlib import Path

import numpy as np
import pytest

import talweg
from talweg import plot
from talweg.reports.svg import to_svg
from talweg.reports.term_charts import term_chart

RANDOM = np.random.default_rng(0)
A, B, NOISE = RANDOM.normal(size=(3, 3000))
TOWN = RANDOM.choice(["Lyon", "$\\frac$", "_Metz"], 3000, p=[0.6, 0.3, 0.1])
TABLE = {"a": A, "b": B, "town": TOWN, "y": np.sin(2 * A) + 2 * B * (TOWN == "Lyon") + (TOWN == "_Metz") + NOISE / 2}
RELEASED = Path(__file__).parents[1] / "released" / "format1"


@pytest.fixture(scope="module")
def additive():
    return talweg.fit(TABLE, "y", model="additive", pairs=0, interact="b:town")


def test_a_curve_is_the_effect_over_the_histogram(additive):
    effects, chart = additive.effects("a"), term_chart(additive, "a")
    x, y = plot.term(additive, "a").lines[-1].get_data()
    assert (x == effects["at"]).all() and (y == effects["effect"]).all()
    edges, heights = chart.histogram
    assert heights.cumsum() == pytest.approx(np.histogram(A, edges)[0].cumsum() / 3000, abs=0.01)


@pytest.mark.parametrize("options", [{}, {"log": "a"}])
def test_a_straight_line_spans_the_data_and_is_its_contribution(options):
    table = {"a": np.exp(A), "y": np.random.default_rng(1).poisson(np.exp(A / 3))}
    model = talweg.fit(table, "y", loss="poisson", **options)
    x, y = plot.term(model, "a", data=table).lines[-1].get_data()
    assert y == pytest.approx(np.exp(model.contributions({"a": x})["a"]))
    assert np.mean((x[0] <= table["a"]) & (table["a"] <= x[-1])) > 0.99


@pytest.mark.parametrize("options", [{"model": "additive"}, {}, {"alpha": 0}])
def test_every_category_has_its_contribution_and_its_share(options):
    model = talweg.fit(TABLE, "y", **options)
    chart = term_chart(model, "town")
    rows = {"a": np.zeros(3), "b": np.zeros(3), "town": chart.levels}
    assert chart.lines[0].x == pytest.approx(model.contributions(rows)["town"])
    assert chart.shares == pytest.approx([np.mean(level == TOWN) for level in chart.levels])


def test_a_heat_map_has_the_pair_the_right_way_round(additive):
    for model in additive, talweg.fit(TABLE, "y", interact="b:town"):
        chart = term_chart(model, "b × town")
        lyon = chart.values[:, list(chart.x.names).index("Lyon")]
        lyon = lyon[~np.isnan(lyon)]
        assert (chart.y.label, chart.x.label) == ("b", "town") and lyon[0] < -1 and lyon[-1] > 1


def test_terms_are_drawn_in_order_and_names_stay_text(additive):
    panels = plot.terms(additive)
    assert [ax.get_title() for ax in panels] == list(additive.terms)
    panels[0].figure.canvas.draw()


@pytest.mark.parametrize("name", ["claims", "classes", "libsvm", "vowpal"])
def test_released_files_are_drawn(name):
    model = talweg.load(RELEASED / f"{name}.talweg")
    panels = plot.terms(model)
    panels[0].figure.canvas.draw()
    assert len(panels) == min(12, len(model.terms))
    assert not any("nan" in to_svg(term_chart(model, each)) for each in model.terms)


def test_what_has_no_such_term_is_refused(additive):
    with pytest.raises(talweg.InputError, match="no term 'c'"):
        plot.term(additive, "c")
    with pytest.raises(talweg.InputError, match="only a model from talweg"):
        plot.terms(talweg.load(RELEASED / "stream.talweg"))
