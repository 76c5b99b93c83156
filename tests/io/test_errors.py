"""An error of a reader or a feature has its place in fields, and each front end spells its advice its own way."""

import pickle

import pyarrow as pa
import pyarrow.parquet
import pytest

import talweg
from talweg import InputError
from talweg.cli import main
from talweg.io import streaming
from talweg.io.options import ReadOptions
from talweg.io.origin import stream_origins
from talweg.io.table import Batch

ROWS = "x,y\n1,2\n2,3\n"


def failure(*arguments, **options):
    with pytest.raises(InputError) as caught:
        talweg.fit(*arguments, **options)
    return caught.value


def fields(error):
    return error.source, error.line, error.column, error.option


@pytest.mark.parametrize(
    ("name", "content", "options", "line", "column", "option"),
    [
        ("d.csv", "", {}, None, None, None),
        ("d.csv", "7\n1,2\n2,3\n", {}, 1, None, "skip"),
        ("d.csv", ROWS + "\n3\n", {}, 5, None, "sep"),
        ("d.csv", ROWS + '"3,4\n5,6\n', {}, 4, None, "quote"),
        ("d.csv", ROWS * 2, {}, 4, None, None),
        ("d.csv", ROWS.encode("utf-16"), {}, None, None, "encoding"),
        ("d.csv", ROWS, {"names": "y"}, None, None, "names"),
        ("d.csv", ROWS, {"weight": "w"}, None, "w", None),
        ("d.csv", "x,x,y\n1,2,3\n", {}, None, "x", "header"),
        ("d.csv", ROWS + '"3,5",1\n', {"decimal": "."}, 3, "x", "decimal"),
        ("d.csv", ROWS + "-,1\n", {}, 3, "x", "na"),
        ("d.csv", ROWS + "-3,1\n", {"log": "x"}, 3, "x", "log"),
        ("d.csv", "x,y\n2024-01-31,1\n03/01/2024,2\n", {}, 2, "x", "date_format"),
        ("d.jsonl", '{"x": 1, "y": 2}\n\n{"x"\n', {}, 3, None, None),
        ("d.jsonl", '{"x": [1], "y": 2}\n', {}, None, "x", "ignore"),
        ("d.parquet", ROWS, {}, None, None, None),
        ("d.xlsx", ROWS, {}, None, None, None),
        ("d.vw", "title\n1 |a x\n0 |a x:1y\n", {"skip": 1}, 3, None, None),
        ("d.svm", "1 1:1\n\n0 1:\n", {}, 3, None, None),
        ("d.svm", "1 1:1\n", {"sep": ";"}, None, None, "sep"),
    ],
)
def test_the_fields_give_the_place_and_survive(write, name, content, options, line, column, option):
    path = write(content, name)
    error = failure(path, None if name.endswith(("vw", "svm")) else "y", **options)
    unpickled = pickle.loads(pickle.dumps(error))
    assert (type(unpickled), str(unpickled), unpickled.message) == (type(error), str(error), error.message)
    for each in error, unpickled, error.prefixed("before: "), error.suffixed(". After"):
        assert fields(each) == (str(path), line, column, option)


def test_a_bad_date_at_prediction_has_its_cell():
    model = talweg.fit({"day": ["2024-01-01", "2023-02-01", "2022-03-05"], "y": [1, 2, 4]}, "y")
    with pytest.raises(InputError) as caught:
        model.predict({"day": ["2024-01-01", "2024-01-01", "soon"]})
    assert fields(caught.value) == ("the table", 3, "day", None)


def test_rows_of_a_parquet_file_are_counted_across_its_groups(tmp_path):
    path = tmp_path / "d.parquet"
    pyarrow.parquet.write_table(pa.table({"x": [1.0] * 7 + [1e200], "y": range(8)}), path, row_group_size=3)
    assert fields(failure(path, "y"))[:3] == (str(path), 8, "x")


@pytest.mark.parametrize("size", [50, streaming.CHUNK_BYTES])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("suffix", "top", "good", "bad"),
    [
        ("csv", "x,y", "1,2", "1,2,3"),
        ("csv", "x,y", "1,2", "\xe9,2"),
        ("jsonl", "", '{"x": 1, "y": 2}', '{"x"'),
        ("vw", "", "1 |a x", "1 |a x:1y"),
        ("svm", "# comment", "1 1:2", "1 1:"),
    ],
)
def test_a_stream_counts_lines_across_chunks(write, monkeypatch, size, end, suffix, top, good, bad):
    """The name of the file looks like a place, and is not mistaken for one."""
    monkeypatch.setattr(streaming, "CHUNK_BYTES", size)
    lines = [top, *[good] * 600, "", *[good] * 600, bad, good]
    path = str(write(end.join(lines).encode("latin-1"), f"plant, line 7.{suffix}"))
    reader = streaming.StreamReader(stream_origins([path]), ReadOptions(), ["y"], tags=False)
    items = []
    with pytest.raises(InputError) as caught:
        items.extend(reader)
    reader.close()
    assert (caught.value.source, caught.value.line) == (path, 1203)
    assert str(caught.value).startswith(f"{path}, line 1,203: ")
    assert sum(len(item) for item in items if isinstance(item, Batch)) == 1200


@pytest.mark.parametrize("command", ["fit", "stream"])
@pytest.mark.parametrize(
    ("content", "in_python", "in_the_command"),
    [
        ("x;y\n1,500;2\n2,500;3\n", "give decimal=','", "give --decimal ,"),
        ("7\n1,2\n2,3\n", "give skip=1;", "give --skip 1;"),
        (ROWS + "not known,1\n", "give na='not known'", "give --na 'not known'"),
        (ROWS + '"3,4\n5,6\n', "give quote='none'", "give --quote none"),
        ("1,2\n3,4\n", "give header=True if", "give --header if"),
    ],
)
def test_both_spellings_of_advice(write, capsys, command, content, in_python, in_the_command):
    path = write(content)
    message = str(failure(path, "y"))
    assert in_python in message
    assert "--" not in message.replace(str(path), "")
    assert main([command, str(path), "--target", "y"]) == 2
    assert in_the_command in capsys.readouterr().err


def test_both_spellings_of_a_note(write, capsys, caplog):
    path = write('y\tnote\nham\t"hello\nspam\tbye"\nham\thi\nspam\twin\n')
    talweg.fit(path, "y")
    assert caplog.messages[0].endswith("give quote='none'")
    assert main(["fit", str(path), "--target", "y"]) == 0
    assert "give --quote none" in capsys.readouterr().err


def test_a_stored_remark_suits_both_kinds_of_user():
    model = talweg.fit({"id": range(30), "y": [i * i % 7 for i in range(30)]}, "y")
    assert model.training.remarks[0].endswith('Consider the "ignore" option.')
