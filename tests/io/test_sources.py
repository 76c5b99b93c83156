"""JSON Lines, and several files as one table."""

import gzip
import json

import pandas as pd
import pytest

import talweg
from talweg import InputError
from talweg.io import json_lines


@pytest.fixture(scope="module")
def frame(penguins):
    return pd.read_csv(penguins).fillna({"sex": "unknown"})


@pytest.fixture(scope="module")
def expected(frame):
    return pytest.approx(talweg.fit(frame, "body_mass_g", tol=1e-12).coefficients)


@pytest.mark.parametrize("missing", ["null", "absent", "NA"])
def test_json_lines(frame, expected, write, missing):
    rows = json.loads(frame.to_json(orient="records"))
    if missing != "null":
        rows = [{k: "NA" if v is None else v for k, v in row.items() if v or missing == "NA"} for row in rows]
    text = "".join(json.dumps(row) + "\r\n\n" for row in rows)
    for path in write(text, "rows.txt"), write(gzip.compress(text.encode()), "rows.jsonl.gz"):
        assert talweg.fit(path, "body_mass_g", tol=1e-12).coefficients == expected


@pytest.mark.parametrize("two", ["2", '"2"'], ids=["typed", "mixed"])
def test_inner_objects_and_times_in_json(write, two):
    text = (
        '{"y": 1, "u": {"age": 1, "ok": true}, "t": "2024-01-01T23:00:00-05:00", "l": [1]}\n'
        f'{{"y": 2, "u": {{"age": {two}}}, "t": "2024-01-01T07:00:00+01:00"}}\n'
    )
    names = list(talweg.fit(write(text), "y", ignore="l").coefficients)
    assert names[1:] == ["u.age", "u.ok is missing", "u.ok=true", "t year", "t hour=7", "t hour=23"]
    with pytest.raises(InputError, match=r"column 'l'.*with ignore"):
        talweg.fit(write(text), "y")


def test_a_key_that_first_comes_megabytes_down(write):
    text = f'{{"y": 0, "pad": "{"a" * 1000}", "u": null}}\n' * 5000 + '{"y": 1, "u": {"late": 5}}\n'
    assert "u.late is missing" in talweg.fit(write(text), "y", ignore="pad").coefficients


@pytest.mark.parametrize(
    ("line", "message"),
    [(b'{"y": 1', "line 3: Expecting"), (b"[1]", "line 3: this is not an object"), (b'{"x": "\xe9"}', "its encoding")],
)
def test_a_bad_line_of_json(write, line, message):
    with pytest.raises(InputError, match=message):
        talweg.fit(write(b'{"x": "a", "y": 1}\n\n' + line), "y")


def test_several_files_of_any_format_are_one_table(frame, expected, tmp_path):
    frame[:100].to_csv(tmp_path / "a.csv", index=False)
    frame[:0].to_csv(tmp_path / "b.csv", index=False)
    frame.iloc[100:200, ::-1].to_csv(tmp_path / "c.tsv.gz", sep="\t", index=False)
    frame[200:300].to_parquet(tmp_path / "d.parquet")
    frame[300:].to_json(tmp_path / "e.jsonl", orient="records", lines=True)
    for data in tmp_path / "*", sorted(tmp_path.iterdir()):
        model = talweg.fit(data, "body_mass_g", tol=1e-12)
        assert model.coefficients == expected
        assert model.predict(data) == pytest.approx(model.predict(frame))


@pytest.mark.parametrize(
    ("first", "second", "target", "message"),
    [
        ("x,y\n1,2\n2,4\n", "x,y\n3,5\nno,1\n", "y", r"2.csv, row 2, column 'x'"),
        ("x,y\n1,2\n", "y\n3\n", "y", r"2.csv has no column 'x'"),
        ("x,y\n1,2\n", "x,z,y\n3,1,1\n", "y", r"1.csv has no column 'z'"),
        ("x,y\n1,2\n", "3,4\n", "y", "Check header and names"),
        ("1,2\n", "3,4,5\n", "c2", "cannot be matched"),
        ("1 1:1\n", "x,y\n1,2\n", None, r"2.csv, line 1"),
    ],
)
def test_files_that_do_not_go_together(write, first, second, target, message):
    with pytest.raises(InputError, match=message):
        talweg.fit([write(first, "1.csv"), write(second, "2.csv")], target)


def test_a_long_code_in_json_keeps_its_digits(write):
    text = "".join(f'{{"code": {2**64 + i}, "y": {i}}}\n' for i in range(3))
    assert f"code={2**64 + 1}" in talweg.fit(write(text), "y", categorical="code").coefficients


def test_a_suffix_in_capitals(write):
    assert talweg.fit(write(gzip.compress(b"x,y\n1,2\n2,3\n4,9\n"), "DATA.CSV.GZ"), "y").training.rows == 3


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le"])
def test_sparse_text_in_another_encoding(write, encoding):
    path = write("1 |f a\n0 |f b\n".encode(encoding), "rows.vw")
    with pytest.raises(InputError, match="as in encoding="):
        talweg.fit(path)
    assert talweg.fit(path, encoding=encoding).training.rows == 2


@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_files_joined_end_to_end_do_not_make_a_class_of_the_header(write, mark):
    with pytest.raises(InputError, match="line 4: it repeats the header"):
        talweg.fit(write(f'{mark}"note",y\nhello,ham\nwin,spam\n' * 2), "y", text="note")


def test_a_first_row_is_not_a_header_for_holding_a_value_that_names_its_column(write):
    rows = "spam,win now\nham,hello\nspam,free\n"
    for text in rows, "spam,message\n" + rows:
        assert talweg.fit(write(text), "spam", names="spam,message").training.rows == 3


def test_quotes_that_join_whole_lines_are_pointed_out(write, caplog):
    talweg.fit(write('y\tnote\nham\t"hello\nspam\tbye"\nham\t"two\nlines"\nspam\twin\n'), "y")
    assert [message.count("lines 2 to 3") for message in caplog.messages] == [1]


def test_a_cell_of_a_megabyte(write):
    assert talweg.fit(write('note,y\n"' + "a b\n" * 250_000 + '",1\nc,2\n'), "y", text="note").training.rows == 2


def test_columns_aligned_by_spaces_and_tabs(write):
    path = write("1 \t2\n2\t3\n 4  9\n")
    with pytest.raises(InputError, match="sep='space'"):
        talweg.fit(write("1 2\n2 3\n", "spaces.txt"), "c1")
    assert talweg.fit(path, "c1", sep="space").training.rows == 3


@pytest.mark.parametrize("mark", ["-", "None", "\\N", "#N/A", ".", "n.a."])
def test_a_few_numbers_among_placeholders_are_not_categories(write, mark):
    path = write("x,y\n" + f"{mark},1\n" * 30 + "1.5,3\n2.5,5\n")
    with pytest.raises(InputError, match="give na="):
        talweg.fit(path, "y")
    assert talweg.fit(path, "y", na=mark, alpha=0).coefficients["x"] == pytest.approx(2)


@pytest.mark.parametrize("layout", ["%Y%m%d", "%d%m%Y"])
def test_dates_that_are_only_digits(layout):
    days = pd.date_range("2023-01-01", periods=40, freq="17D")
    frame = pd.DataFrame({"day": days, "x": [1, 20240131] * 20, "y": range(40)})
    expected = talweg.fit(frame, "y")
    for written in days.strftime(layout), days.strftime(layout).astype(int):
        model = talweg.fit(frame.assign(day=written), "y", date_format=layout)
        assert model.predict(frame.assign(day=written)) == pytest.approx(expected.predict(frame))


def test_json_lines_with_keys_of_their_own_are_refused_before_they_fill_the_memory(write, monkeypatch):
    typed, cells = json_lines._parse_typed, []

    def counted(chunk):
        cells.append(chunk.count(b"\n") ** 2)
        assert cells[-1] < 10**7
        return typed(chunk)

    monkeypatch.setattr(json_lines, "_parse_typed", counted)
    monkeypatch.setattr(json_lines, "MAX_COLUMNS", 5000)
    with pytest.raises(InputError, match="over 5,000 different keys"):
        talweg.fit(write("".join(f'{{"k{i}": 1, "y": 2}}\n' for i in range(60_000))), "y")
    assert len(cells) > 1


def test_half_a_character_in_a_json_key(write):
    assert "x?" in talweg.fit(write('{"x\\ud800": 1, "y": 2}\n{"y": 3}\n'), "y").coefficients
