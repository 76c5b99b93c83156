import dataclasses
import gzip
import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import talweg
from talweg.blocks.threads import in_background, thread_count
from talweg.io import streaming
from talweg.online import Classifier, Regressor
from talweg.online.features import digest
from talweg.saving import container

N = 300


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    a, b, kind = rng.normal(size=N).round(3), rng.integers(0, 4, N), rng.choice(list("xyz"), N)
    y = (2 * a + b - 2 * (kind == "x") > rng.logistic(size=N)).astype(int)
    return pd.DataFrame({"a": a, "b": b, "kind": kind, "y": y})


def lines(table, suffix):
    """The header, if any, and the rows."""
    rows = list(table.itertuples())
    match suffix:
        case "vw":
            return [], [f"{r.y} 'r{r.Index}|n a:{r.a} b:{r.b} |k {r.kind}\n" for r in rows]
        case "libsvm":
            return [], [f"{r.y} 1:{r.a} 2:{r.b} {ord(r.kind) * 10**7}:1\n" for r in rows]
        case "jsonl":
            records = table.assign(late=table.a.where(table.index > 150)).to_dict("records")
            return [], [json.dumps({k: v for k, v in row.items() if v == v}) + "\n" for row in records]
    more = table.assign(
        late=table.a.where(table.index > 150),
        day=pd.date_range("2024-01-01", periods=N, freq="7h"),
        words=[f'{r.kind}, "said"\n{r.b} {r.b}' for r in rows],
    )
    return [",".join(more) + "\n"], [more[i : i + 1].to_csv(header=False, index=False) for i in range(N)]


def write(name, *parts):
    Path(name).write_text("".join(line for part in parts for line in part))


def state(path):
    return {name: array.tolist() for name, array in container.read(path).arrays.items()}


@pytest.mark.parametrize("delay", [0, 9])
def test_it_predicts_as_the_python_models_do(run, table, delay):
    table.to_csv("t.csv", index=False)
    out = run(f"stream t.csv --target y --classes 0,1 --delay {delay} --predictions p.csv --keep y --json").out
    model, found = Classifier(classes=(0, 1)), pd.read_csv("p.csv")
    np.testing.assert_allclose(found[["p_0", "p_1"]], model.progressive(table.drop(columns="y"), table.y, delay=delay))
    assert list(found) == ["prediction", "p_0", "p_1", "y"]
    assert json.loads(out)["progressive_accuracy"] == pytest.approx((found.prediction == found.y)[: N - delay].mean())
    run(f"stream t.csv --target a --weight b --loss huber --delay {delay} --predictions p.csv")
    expected = Regressor("huber").progressive(table[["kind", "y"]], table.a, table.b, delay)
    np.testing.assert_allclose(pd.read_csv("p.csv").prediction, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        ("csv", "--target y --text words --interact a:kind --log b"),
        ("jsonl", "--target y --optimizer adagrad --alpha 0.01"),
        ("vw", "--interact n:k --hash-bits 4"),
        ("libsvm", "--class-weight 1=2"),
    ],
)
def test_neither_resuming_nor_chunks_change_a_bit(run, table, suffix, options, monkeypatch):
    header, rows = lines(table, suffix)
    for name, part in (("all", rows), ("first", rows[:100]), ("rest", rows[100:])):
        write(f"{name}.{suffix}", header, part)
    whole = run(f"stream all.{suffix} {options} --delay 3 -o whole --predictions -").out.splitlines()
    first = run(f"stream first.{suffix} {options} --delay 3 -o part --predictions -").out.splitlines()
    monkeypatch.setattr(streaming, "CHUNK_BYTES", 333)
    rest = run(f"stream rest.{suffix} --resume part -o part --checkpoint-every 70 --predictions -").out.splitlines()
    assert state("part") == state("whole")
    assert (first + rest[1:], len(whole)) == (whole, N + 1)


@pytest.mark.parametrize(
    ("suffix", "bad", "message"),
    [
        ("csv", "1,2\n", "line 402: 2 cells"),
        ("csv", "12 kg,1,x,1,1,2024-01-01,w\n", "row 201, column 'a': '12 kg'"),
        ("jsonl", '{"a": [1], "y": 1}\n', "column 'a': values of type list"),
        ("jsonl", "{oops\n", "line 201"),
        ("vw", "1 |n a:1x\n", "line 201"),
        ("libsvm", "1 7:\n", "line 201"),
    ],
)
@pytest.mark.parametrize("size", [2000, streaming.CHUNK_BYTES])
def test_a_bad_row_is_named_and_loses_nothing(run, table, suffix, bad, message, size, monkeypatch):
    header, rows = lines(table, suffix)
    options = "--loss logistic" + " --target y" * (suffix in ("csv", "jsonl"))
    monkeypatch.setattr(streaming, "CHUNK_BYTES", size)
    write(f"t.{suffix}", header, rows[:200], bad, rows[200:])
    err = run(f"stream t.{suffix} {options} -o part", status=2).err
    assert message in err
    assert "after 200 rows" in err
    write(f"t.{suffix}", header, rows)
    assert "passing over the 200 rows" in run(f"stream t.{suffix} --resume part -o part").err
    run(f"stream t.{suffix} {options} -o whole")
    assert state("part") == state("whole")


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "vw", "libsvm"])
def test_files_are_known_again_by_their_rows(run, table, suffix):
    header, rows = lines(table, suffix)

    def resumed(*parts, status=0):
        write(f"moved.{suffix}", header, *parts)
        done = run(f"stream moved.{suffix} --resume first -o next --json", status=status)
        return done.err if status else json.loads(done.out)["rows"]

    write(f"t.{suffix}", header, rows[:100])
    run(f"stream t.{suffix} -o first" + " --target y" * (suffix in ("csv", "jsonl")))
    assert resumed(rows[:100]) == 100
    assert state("next") == state("first")
    assert resumed(rows) == N
    assert resumed(rows[:2], rows[100:]) == 100 + 2 + 200
    for changed in ((rows[:70], rows[71:]), (rows[:80],), (rows[:50], rows[200:])):
        assert "no telling where to go on" in resumed(*changed, status=2)


def test_a_line_that_was_half_written_is_not_passed_over(run):
    write("t.csv", ["x,y\n1,2.5\n2,3\n3,4\n4,1"])
    run("stream t.csv --target y -o model")
    write("t.csv", ["x,y\n1,2.5\n2,3\n3,4\n4,15\n5,6\n"])
    assert "no telling" in run("stream t.csv --resume model", status=2).err


def test_a_signal_stops_a_file_at_once(run, table, monkeypatch):
    table.to_csv("t.csv", index=False)
    run("stream t.csv --target y -o whole")
    with monkeypatch.context() as patch:
        patch.setattr("talweg.cli.answers.Answers.write", lambda *_: signal.raise_signal(signal.SIGTERM))
        options = "--target y -o part --predictions p.csv --checkpoint-every 10"
        assert "after 10 rows" in run(f"stream t.csv {options}", status=143).err
    run("stream t.csv --resume part -o part")
    assert state("part") == state("whole")


def test_the_hashes_in_a_model_file_never_change(run):
    write("t.csv", ["x,kind,y\n1.5,a,2.5\n"])
    run("stream t.csv --target y -o model")
    saved = container.read("model")
    assert (saved.arrays["keys"].tolist(), saved.description["position"]["checksums"]) == (
        [1021472, 3937627935],
        [294237212, 294237212],
    )
    assert digest(("=", "kind", "a")) == 3373963414


def test_rows_of_few_kinds_are_known_again_only_in_their_own_file(run):
    for name in ("monday.csv", "tuesday.csv"):
        write(name, ["x,y\n"], ["1,0\n"] * 50)
    run("stream monday.csv --target y -o model")
    assert json.loads(run("stream ./monday.csv --resume model --json").out)["rows"] == 50
    assert json.loads(run("stream tuesday.csv --resume model --json").out)["rows"] == 100


def test_every_way_of_writing_a_table_gives_the_same_model(run, table):
    table.to_csv("t.csv", index=False)
    run("stream t.csv --target y -o expected")
    table.to_parquet("t.parquet")
    Path("t.tsv.gz").write_bytes(gzip.compress(table.iloc[:, ::-1].to_csv(index=False, sep="\t").encode()))
    table.to_csv("t.txt", index=False, sep=";", decimal=",", encoding="utf-16", lineterminator="\r\n")
    write("one.csv", ["A title\n", table[:50].to_csv(index=False)])
    write("two.csv", ["A title\n", table[50:].to_csv(index=False, header=False).strip()])
    for data in ("t.parquet", "t.tsv.gz", "t.txt --decimal , --encoding utf-16", "one.csv two.csv --skip 1"):
        run(f"stream {data} --target y -o found")
        assert state("found") == state("expected"), data


def test_the_folders_of_a_parquet_dataset_are_columns(run, table):
    table.to_parquet("parts", partition_cols=["kind"])
    table.sort_values("kind", kind="stable").to_csv("t.csv", index=False)
    run("stream t.csv --target y -o expected")
    run("stream parts/*/*.parquet --target y -o found")
    assert state("found") == state("expected")


@pytest.mark.parametrize("target", ["species", "sex", "body_mass_g"])
def test_predict_and_evaluate_take_its_model(run, target):
    penguins = pd.read_csv("penguins.csv").sample(frac=1, random_state=0)
    penguins.to_csv("t.csv", index=False)
    run(f"stream t.csv --target {target} -o model")
    run("predict model t.csv -o frozen.csv")
    penguins.assign(**{target: None}).to_csv("blank.csv", index=False)
    run("stream blank.csv --resume model --predictions live.csv")
    pd.testing.assert_frame_equal(pd.read_csv("frozen.csv"), pd.read_csv("live.csv"))
    found, model = json.loads(run("evaluate model t.csv --json").out), talweg.load("model")
    assert found["accuracy"] > 0.85 if model.classes else found["rmse"] < 330
    assert model.predict(penguins).tolist() == pytest.approx(pd.read_csv("frozen.csv").prediction.tolist())
    assert "flipper_length_mm" in model.summary()


def test_exposure_scales_the_prediction(run):
    rng = np.random.default_rng(0)
    years = rng.uniform(0.1, 5, 3000)
    pd.DataFrame({"x": 1, "years": years, "n": rng.poisson(2 * years)}).to_csv("t.csv", index=False)
    run("stream t.csv --target n --loss poisson --exposure years --predictions p.csv")
    np.testing.assert_allclose(pd.read_csv("p.csv").prediction[-100:], 2 * years[-100:], rtol=0.05)


def test_an_exposure_is_an_offset_of_the_negative_binomial(run):
    rng = np.random.default_rng(0)
    x, years = rng.normal(size=500), rng.uniform(0.1, 5, 500)
    counts = rng.negative_binomial(3, 3 / (3 + years * np.exp(x / 2)))
    pd.DataFrame({"x": x, "years": years, "log": np.log(years), "n": counts}).to_csv("t.csv", index=False)
    command = "stream t.csv --target n --loss negative_binomial --theta 3"
    run(f"{command} --exposure years --ignore log --predictions a.csv -o a")
    run(f"{command} --offset log --ignore years --predictions b.csv -o b")
    np.testing.assert_allclose(pd.read_csv("a.csv"), pd.read_csv("b.csv"), rtol=1e-6)
    exposed, offset = talweg.load("a"), talweg.load("b")
    assert exposed.target.loss.parameters == {"theta": 3}
    np.testing.assert_allclose(exposed.predict("t.csv"), offset.predict("t.csv"), rtol=1e-6)
    assert exposed.evaluate("t.csv") == pytest.approx(offset.evaluate("t.csv"), rel=1e-6)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("x,y\n1,0\n", "--bins x", "--bins does not apply"),
        ("x,y\n1,0\n", "--class-weight balanced", "balanced cannot"),
        ("x,y\n1,0\n", "--alpha auto", "alpha must be a number"),
        ("x,y\n1,0\n", "--optimizer newton", "row by row"),
        ("x,y\n1,0\n", "--checkpoint-every 5", "needs -o"),
        ("x,y\n1,0\n", "--predictions t.csv", "--predictions would overwrite"),
        ("x,y\n", "", "has no rows"),
        ("x,y\n1,\n", "--loss squared", "no rows with a target"),
        ("x;y\n1,500;0\n", "", "--decimal"),
        ("x,y\n03/01/2024,0\n", "", "--date-format"),
        ("x,y\nkg,0\n" + "1.5,1\n" * 20, "", "mostly numbers"),
        ("x,y\n1,0\n\xe9,1\n", "", "--encoding"),
    ],
)
def test_bad_input_is_refused(run, text, options, message):
    Path("t.csv").write_text(text, "latin-1")
    assert message in run(f"stream t.csv --target y {options}", status=2).err


def test_resuming_keeps_the_options(run):
    run("stream penguins.csv --target species -o model")
    run("stream penguins.csv --target species --loss logistic --resume model")
    assert "--alpha cannot change" in run("stream penguins.csv --alpha 1 --resume model", status=2).err
    write("narrow.csv", ["species,island\nAdelie,Dream\n"])
    assert "no column 'bill_depth_mm'" in run("stream narrow.csv --resume model", status=2).err


@pytest.mark.usefixtures("ctrl_c")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_slow_pipe_is_answered_row_by_row_and_a_signal_loses_nothing(run, table, stop):
    header, *rows = table.to_csv(index=False).splitlines(keepends=True)
    write("t.csv", [header], rows[:12])
    run("stream t.csv --target y -o expected")
    options = "stream --target y -o model --predictions -" + " --checkpoint-every 12" * (stop == signal.SIGKILL)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([sys.executable, "-m", "talweg", *options.split()], **pipes) as process:
        process.stdin.write(header + rows[0])
        assert process.stdout.readline().startswith("prediction,p_")
        assert process.stdout.readline().startswith(",0.5")
        for row in rows[1 : 13 if stop == signal.SIGKILL else 12]:
            process.stdin.write(row)
            assert process.stdout.readline()[0] in "01"
        process.send_signal(stop)
        assert process.wait(30) == (-stop if stop == signal.SIGKILL else 128 + stop)
    assert state("model") == state("expected")


def test_the_number_of_threads_changes_no_bit(run, table, monkeypatch):
    write("t.vw", lines(table, "vw")[1])
    monkeypatch.setattr(streaming, "CHUNK_BYTES", 500)
    limits = []
    monkeypatch.setattr(
        streaming, "in_background", lambda *call: limits.append(thread_count(-1)) or in_background(*call)
    )
    for threads in 1, 3:
        limits.clear()
        run(f"stream t.vw --interact n:n --threads {threads} -o m{threads}")
        assert set(limits) == {threads}
    assert state("m1") == state("m3")
    assert "--threads must not be 0" in run("stream t.vw --threads 0", status=2).err


def test_a_stream_describes_and_names_its_terms_as_a_fit_does(run, table):
    table = table.assign(day=pd.date_range("2023-12-01", periods=N, freq="7h"), a=table.a.where(table.index % 9 != 8))
    table.to_csv("t.csv", index=False)
    run("stream t.csv --target y --log b --interact a:kind -o m")
    stream, fit = talweg.load("m"), talweg.fit("t.csv", "y", log="b", interact="a:kind", alpha=0.1)
    ours = {name: (each.holds, each.transform) for name, each in stream.columns.items()}
    fitted = {term.name: (term.description.holds, term.description.transform) for term in fit.encoding.columns}
    assert (ours.pop("b"), fitted.pop("b")) == (("numbers", "log_or_zero"), ("numbers", "log1p"))
    assert ours == fitted
    assert set(stream.names) - set(fit.coefficients) == {"log(b)", "b is zero"}
    assert {"a", "a is missing", "kind=x", "day year", "a × kind=x"} <= set(stream.names)


def test_a_model_of_the_first_release_goes_on_reading_a_period_as_its_count(run, table):
    periods = table.assign(month=pd.period_range("2001-01", periods=N, freq="M"))
    periods.to_parquet("periods.parquet")
    periods.assign(month=periods.month.array.asi8).to_parquet("counts.parquet")
    run("stream periods.parquet --target y -o new")
    assert talweg.load("new").columns["month"].holds == "dates"
    table[::-1].assign(month=np.arange(N)).to_parquet("start.parquet")
    run("stream start.parquet --target y -o old")
    old = talweg.load("old")
    old.plan = dataclasses.replace(old.plan, decodes_extensions=False)  # as for a file that lacks the field
    old.save("old")
    np.testing.assert_array_equal(old.predict_proba("periods.parquet"), old.predict_proba("counts.parquet"))
    for name in "periods", "counts":
        run(f"stream {name}.parquet --resume old -o {name}")
    assert state("periods") == state("counts")


def test_the_summary_gives_the_parameters_of_the_loss(run, table):
    table.to_csv("t.csv", index=False)
    assert "quantile at 0.8" in run("stream t.csv --target a --loss quantile --quantile 0.8").out
    assert " with theta 2.5" in run("stream t.csv --target b --loss negative_binomial --theta 2.5").out


def test_a_tag_that_is_not_utf8_is_still_copied(run):
    Path("t.vw").write_bytes("1 'é|a x\n0 |a y\n".encode() + b"1 'b\xff|a x\n")
    out = run("stream t.vw --predictions -").out
    assert [line.rpartition(",")[2] for line in out.splitlines()] == ["tag", "é", "", "b\ufffd"]
