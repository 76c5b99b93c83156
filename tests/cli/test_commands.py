import csv
import io
import itertools
import json
import signal
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import talweg
from talweg.kernels import passes

FIT = "fit penguins.csv --target species --alpha 0.01 -o m"


def test_the_summary_says_what_was_read_and_chosen(run):
    text = " ".join(run(FIT).out.split())
    for fact in [
        "344 rows and 8 columns from penguins.csv (comma-separated, with a header)",
        "Numbers 'bill_length_mm', 'bill_depth_mm', 'flipper_length_mm', 'body_mass_g', 'year'",
        "Categories 'island' (3), 'sex' (3)",
        "logistic, because the target holds labels",
        "proved to be within",
    ]:
        assert fact in text


def test_json(run):
    found, result = json.loads(run(f"{FIT} --json").out), talweg.load("m").result
    expected = {"rows": 344, "features": 15, "loss": "logistic", "converged": True, "gap": result.gap}
    expected |= {"objective": result.objective, "method": result.method, "seconds": result.seconds}
    assert {key: found[key] for key in expected} == expected


def test_options_reach_the_fit(run):
    options = "--ignore island,bill_depth_mm --ignore species --reference year=2008 --class-weight male=3"
    found = json.loads(run(f"fit penguins.csv --target sex --alpha 0.1 --l1-ratio 0.2 {options} --json").out)
    frame = pd.read_csv("penguins.csv").drop(columns=["island", "bill_depth_mm", "species"])
    model = talweg.fit(frame, "sex", alpha=0.1, l1_ratio=0.2, reference={"year": 2008}, class_weight={"male": 3})
    assert found["coefficients"] == pytest.approx(model.coefficients)
    assert (found["skipped"], "year=2009" in found["coefficients"]) == (11, True)


def test_predictions_are_a_row_for_each_row_to_the_last_bit(run):
    run(FIT)
    text = run("predict m penguins.csv --keep sex,year").out
    run("predict m penguins.csv --keep sex --keep year -o p.csv")
    assert Path("p.csv").read_text() == text
    header, *rows = csv.reader(io.StringIO(text))
    assert header == ["prediction", "p_Adelie", "p_Chinstrap", "p_Gentoo", "sex", "year"]
    assert np.array_equal(np.array(rows)[:, 1:4].astype(float), talweg.load("m").predict_proba("penguins.csv"))
    assert [row[0] for row in rows] == list(talweg.load("m").predict("penguins.csv"))
    assert [row[4:] for row in rows] == [line.split(",")[6:] for line in Path("penguins.csv").read_text().split()][1:]


def test_an_unconverged_model_is_still_written(run):
    Path("d.csv").write_text("x,y\n1,a\n2,a\n3,b\n4,b\n")
    ran = run("fit d.csv --target y --alpha 0 -o m --json", status=3)
    assert "alpha" in ran.err
    assert json.loads(ran.out, parse_constant=pytest.fail)["converged"] is False
    assert list(talweg.load("m").predict("d.csv")) == ["a", "a", "b", "b"]


def test_relabel(run):
    Path("train.csv").write_text("1, <=50K\n2, <=50K\n3, >50K\n4, >50K\n")
    Path("test.csv").write_text("1, <=50K.\n4, >50K.\n4, <=50K.\n2, <=50K.\n2, ?\n")
    run("fit train.csv --target c2 --alpha 0.1 -o m")
    message = run("evaluate m test.csv", status=2).err
    assert all(part in message for part in ["'<=50K.', '>50K.'", "'<=50K', '>50K'", "--relabel"])
    ran = run("evaluate m test.csv --relabel <=50K.=<=50K --relabel >50K.=>50K")
    assert ran.out.split()[:2] + ran.out.split()[4:6] == ["rows", "4", "accuracy", "0.75"]
    assert "skipped 1 row without a target" in ran.err


def test_the_users_text_stays_text(run, monkeypatch):
    names = ['a"; DROP TABLE t; --', "<script>", "[red]", "\x1b[2J%s", "@y"]
    with open("d.csv", "w", newline="") as file:
        csv.writer(file).writerows([names, [1, "-5", "-2+3", "a\x1b[31m", "=1+1"], [2, "+7", "a,\nb", "b", "ok"]])
    ran = run("fit d.csv --target @y --alpha 0.1 -o m")
    assert all(name in ran.out for name in names[:3])
    assert "\x1b" not in ran.out + run("fit d.csv --target z", status=2).err
    keep = [f"--keep={name}" for name in names]
    header, first, second = csv.reader(io.StringIO(run("predict m d.csv", *keep).out))
    assert header == ["prediction", "p_=1+1", "p_ok", *names[:4], "'@y"]
    assert [first[0], *first[3:]] == ["'=1+1", "1", "-5", "'-2+3", "a\x1b[31m", "'=1+1"]
    assert second[3:] == ["2", "+7", "a,\nb", "b", "ok"]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert "\\x1b[31m" in run("predict m d.csv", *keep).out


def test_an_error_after_the_first_batch_leaves_earlier_output(run):
    Path("d.csv").write_text("x,y\n1,1\n2,3\n3,4\n")
    run("fit d.csv --target y -o m")
    Path("d.csv").write_text("x,pad,y\n" + f"1,{'a' * 100},1\n" * 50_000 + "oops,a,1\n")
    Path("p.csv").write_text("earlier")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for command in ["predict m d.csv -o p.csv", "fit d.csv --target y -o m"]:
        assert "row 50,001, column 'x'" in run(command, status=2).err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit absent.csv --target y", "absent.csv: no such file"),
        ("fit penguins.csv --target specie", "Did you mean 'species'?"),
        ("fit penguins.csv --target species -o nowhere/m", "no folder nowhere"),
        ("fit penguins.csv --target species -o .", "is a folder"),
        ("fit penguins.csv --target species -o ./penguins.csv", "would overwrite"),
        ("fit penguins.csv --target species --alpha nan", "alpha must be"),
        ("fit penguins.csv --target species --class-weight 3", "LABEL=WEIGHT"),
        ("fit penguins.csv --target species --reference island", "COL=LEVEL"),
        ("predict penguins.csv m", "not a Talweg model"),
        ("predict m penguins.csv -o m", "would overwrite"),
        ("predict m penguins.csv --keep id", "no column 'id'"),
        ("predict m penguins.csv --per-exposure", "fitted with --exposure"),
        ("evaluate m penguins.csv --relabel a=b", "NEW among 'Adelie'"),
    ],
)
def test_bad_input_gets_one_line(run, command, message):
    if not command.startswith("fit"):
        run(FIT)
    ran = run(command, status=2)
    assert (ran.out, ran.err.count("\n")) == ("", 1)
    assert message in ran.err


def test_standard_input_and_several_files(run, monkeypatch):
    header, *rows = Path("penguins.csv").read_text().splitlines(keepends=True)
    Path("a1.csv").write_text("".join([header, *rows[:100]]))
    Path("a2.csv").write_text("".join([header, *rows[100:200]]))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("".join([header, *rows[200:]]).encode())))
    found = json.loads(run("fit a?.csv - --target species --alpha 0.01 --json").out)
    assert found["rows"] == 344
    assert found["objective"] == pytest.approx(json.loads(run(f"{FIT} --json").out)["objective"])
    assert "would overwrite" in run("fit a?.csv --target species -o a2.csv", status=2).err


def test_feature_options_reach_the_fit(run):
    options = "--log body_mass_g --bins bill_depth_mm:3 --interact island:sex --text island --hash-bits 9"
    found = json.loads(run(f"{FIT} {options} --max-categories 2 --memory 1GB --json").out)["coefficients"]
    assert {"log(body_mass_g)", "bill_depth_mm <= 16.2", "island: dream × sex=male"} <= found.keys()


def test_vowpal_wabbit_predictions_have_their_tags(run):
    Path("d").write_text("1 'first |f a\n-1 second|f b\n third|f a\n1 0 |f b\n")
    run("fit d -o m")
    rows = [[row[0], row[-1]] for row in csv.reader(io.StringIO(run("predict m d").out))]
    assert rows == [["prediction", "tag"], ["1", "first"], ["-1", "second"], ["1", "third"], ["-1", ""]]
    assert json.loads(run("evaluate m d --json").out)["rows"] == 2


def test_one_against_the_rest_names_the_class(run):
    assert "Class 'Adelie' against the rest" in run(f"{FIT} --loss hinge --max-epochs 1", status=3).err


@pytest.mark.usefixtures("ctrl_c")
def test_ctrl_c_in_the_solver_keeps_the_work_so_far(run, monkeypatch):
    evaluate, calls = passes.evaluate, itertools.count()

    def interrupted(*arguments):
        if next(calls) == 3:
            signal.raise_signal(signal.SIGINT)
        return evaluate(*arguments)

    monkeypatch.setattr(passes, "evaluate", interrupted)
    assert "Interrupted in epoch" in run(FIT, status=3).err
    model = talweg.load("m")
    assert model.result.status == "interrupted"
    assert model.evaluate("penguins.csv")["accuracy"] > 0.9
