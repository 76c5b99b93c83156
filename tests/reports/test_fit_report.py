import errno
import os
import re

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import talweg
from talweg import InputError
from talweg.cli import main
from talweg.glm.selection.folds import FOLDS
from talweg.reports.charts import Axis, Chart, Series
from talweg.reports.document import Document
from talweg.reports.svg import to_svg
from talweg.tabular.features.holdout import RandomFold

pytestmark = pytest.mark.filterwarnings("ignore::talweg.ConvergenceWarning")
X, NOISE = np.random.default_rng(0).normal(size=(2, 2000))
WIDE = {f"x{i}": each for i, each in enumerate(np.random.default_rng(1).normal(size=(60, 200)))}
ORDER, RUNS = np.argsort(X + NOISE), [400, 100, 100, 400]
SHORT = {"optimizer": "gradient-descent", "tol": 0.99}


@pytest.mark.parametrize(
    ("data", "options", "verdict"),
    [
        ({"x": X, "y": X + NOISE}, {}, "can be trusted.*off by 0.8"),
        ({"x": X, "y": X + NOISE, "same": 0 * X}, {"holdout": 0.5, "alpha": "auto"}, "can be trusted"),
        ({"x": X, "y": X + NOISE > 0}, {"loss": "hinge"}, "can be trusted.*right 7"),
        ({"x": X, "y": np.digitize(2 * X + NOISE, [-1, 1])}, {"loss": "logistic"}, "can be trusted"),
        ({"x": X, "y": X + NOISE}, {"loss": "quantile", "quantile": 0.9, "l1_ratio": 1}, "can be trusted"),
        ({"x": X, "y": np.exp(X + NOISE / 3), "t": 1 + 0 * X}, {"loss": "gamma", "exposure": "t"}, "can be trusted"),
        ({"x": X, "y": NOISE}, {}, "Do not rely.*not clearly better"),
        ({"x": X, "y": X + NOISE > 0}, {"optimizer": "sgd", "max_epochs": 1}, "Do not rely.*not proved"),
        ({"x": X, "y": X > 0}, {"alpha": 0}, "Do not rely.*not proved"),
        ({"x": X[:6], "y": X[:6] + NOISE[:6]}, {}, "Do not rely.*not been tested"),
        ({"x": X, "y": X + NOISE / 100}, {}, "with care.*give the answer away"),
        ({"x": X, "y": X + X**2 + NOISE}, {}, "with care.*too high or too low"),
        ({"x": X, "y": X + NOISE > 1}, {"class_weight": "balanced"}, "with care.*too high or too low"),
        ({"x": X, "y": X / 2 + NOISE > 1.7}, {}, "with care.*hardly ever predicts True"),
        ({"x": X, "id": np.arange(2000), "y": X + NOISE}, {}, "with care.*'id' looks like an identifier"),
        (WIDE | {"y": 1.3 * WIDE["x0"] + NOISE[:200]}, {}, "with care.*is noise"),
        ({"x": X[:50], "y": 3 * X[:50] + NOISE[:50]}, {}, "with care.*only 50 rows"),
        ({"x": X, "w": np.where(ORDER < 50, 1e4, 1), "y": 3 * X + NOISE}, {"weight": "w"}, "only 50 rows, in effect"),
        ({"x": X, "y": X + NOISE > 2.6}, {"class_weight": "balanced"}, "with care.*ranks.*too high or too low"),
        ({"x": X, "z": NOISE > 2.2, "y": NOISE > 2.2}, {}, "with care.*give the answer away"),
        ({"x": X, "y": np.digitize(X, [-1, 1])}, {"loss": "logistic"}, "with care.*give the answer away"),
        ({"x": X, "z": X + NOISE / 30, "y": NOISE + X[::-1] / 2}, SHORT, "Do not rely.*not been tested"),
        ({"x": X.cumsum(), "y": NOISE.cumsum()}, {}, "Do not rely.*neighbouring"),
        ({"x": X, "y": X + np.convolve(NOISE, [1, 1, 1], "same")}, {"holdout": 0.2}, "with care.*neighbouring rows"),
        ({"x": np.tile(X, 2), "y": np.tile(X + NOISE > 0, 2)}, {}, "with care.*rows repeat others"),
        ({"x": np.tile(X[:40], 50), "y": np.tile(X[:40] + NOISE[:40], 50)}, {}, "Do not rely.*rows repeat others"),
        ({"x": np.repeat([0, 0, 1, 1], RUNS), "y": np.repeat([0, 1, 0, 1], RUNS)}, {}, "with care.*neighbouring"),
        ({"x": X[ORDER], "y": (X + NOISE)[ORDER]}, {}, "can be trusted"),
        ({"x": X[ORDER] > 0, "y": (X + NOISE)[ORDER] > 0}, {}, "can be trusted"),
    ],
)
def test_the_verdict(report, data, options, verdict):
    page = report(data, **options)
    assert re.search(verdict, page.verdict)
    assert not re.search(r"\b(nan|inf)\b", page.text + str(page.attributes))


def test_cross_validation_is_that_of_independent_refits(report):
    y = 1000 * (WIDE["x0"] + NOISE[:200]) + 5000
    page, columns = report(WIDE | {"y": y}, alpha=0.1), np.column_stack(list(WIDE.values()))
    errors = []
    for held in (RandomFold(fold, 0).is_held_out(np.arange(1, 201)) for fold in range(FOLDS)):
        scaled = columns / columns[~held].std(axis=0)
        errors += list(Ridge(0.1 * (~held).sum()).fit(scaled[~held], y[~held]).predict(scaled[held]) - y[held])
    shown = [float(page.after("Root mean squared error", i).replace(",", "")) for i in (1, 2)]
    assert shown == pytest.approx([np.sqrt(np.mean(np.square(errors))), y.std()], rel=1e-3)


def test_classes_against_the_rest_are_scored_on_the_same_rows(report):
    data = {"a": X, "b": NOISE, "y": np.argmax([X, NOISE, -X - NOISE], axis=0)}
    page = report(data, loss="squared_hinge", memory="1MB")
    assert float(page.after("Accuracy")) > 0.95
    assert float(page.after("Accuracy", 2)) == pytest.approx(np.bincount(data["y"]).max() / 2000, abs=1e-3)


def test_users_text_stays_text_and_nothing_is_fetched(report):
    hostile = '"><script src=//x>$\\frac$</script><img>&amp;\x1b'
    data = {
        hostile: X,
        f"<b>{hostile}": np.where(NOISE > 0, hostile, "b"),
        "<i>y": np.where(X > NOISE / 9, "a", "z" + hostile),
    }
    page = report(data, "<i>y")
    assert not {"script", "img", "b", "i", "a", "iframe"} & set(page.tags) and page.tags.count("svg") >= 2
    assert [value for name, value in page.attributes if name in ("src", "href")] == ["data:,"]
    assert hostile[:-1] + "\\x1b" in page.pieces and "\x1b" not in page.text and "url(" not in page.text


def test_a_bad_destination_is_refused_before_the_data_is_read(tmp_path):
    for name, match in ("data.csv", "ends in .html"), ("no/r.html", "no folder"), ("r" * 300 + ".html", "cannot write"):
        with pytest.raises(InputError, match=match):
            talweg.fit("no such file", "y", report=tmp_path / name)


@pytest.mark.parametrize("log", [False, True])
def test_a_chart_puts_its_points_at_its_ticks(log):
    svg = to_svg(Chart("", Axis("x", log), Axis("y", log), [Series("", [10, 100, np.nan], [100, 1000, 1], dots=True)]))
    ticks = {
        text: (float(x), float(y)) for x, y, text in re.findall(r'x="([\d.]+)" y="([\d.]+)"[^>]*>(\d+)<', svg)[::-1]
    }
    first, second = np.array(re.findall(r'cx="([\d.]+)" cy="([\d.]+)"', svg), float)
    assert second == pytest.approx([ticks["100"][0], ticks["1000"][1] - 4], abs=0.11)
    assert first[0] < second[0] and first[1] > second[1]


def test_the_model_outlives_a_report_that_cannot_be_written(tmp_path, monkeypatch, caplog):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    (path := tmp_path / "r.html").write_text("earlier")
    monkeypatch.setattr(os, "fsync", full)
    assert talweg.fit({"x": X, "y": NOISE}, "y", report=path).result.converged
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "earlier") and "No space" in caplog.text


def test_the_command_saves_the_model_and_fails_if_its_report_is_lost(tmp_path, monkeypatch):
    def full(document, path):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Document, "write", full)
    monkeypatch.chdir(tmp_path)
    np.savetxt("d.csv", np.column_stack([X, NOISE]), delimiter=",")
    assert main(["fit", "d.csv", "--target", "c2", "--report", "r.html", "-o", "m"]) == 2
    assert talweg.load("m").result.converged
