import bz2
import gzip

import pytest

from talweg import InputError
from talweg.io.options import ReadOptions
from talweg.io.sources import open_table

CLEAN = "x,kind,y\n1.5,a,0\n2,é,1\n3,c,0\n"
COLUMNS = {"x": ["1.5", "2", "3"], "kind": ["a", "é", "c"], "y": ["0", "1", "0"]}


def read(path, expected=("y",), **options):
    table = open_table(path, ReadOptions.given(**options), expected)
    table.find_all(expected)
    batches = list(table.batches(table.names))
    return {name: [cell for b in batches for cell in b[name].text().to_pylist()] for name in table.names}


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN, {}),
        (CLEAN.replace("\n", "\r\n"), {}),
        (CLEAN.replace("\n", "\r"), {}),
        (CLEAN.replace("\n", "\r\n", 2), {}),
        (CLEAN.rstrip(), {}),
        ("\ufeff" + CLEAN, {}),
        ("\n\n" + CLEAN.replace("0\n", "0\n\n  \n"), {}),
        (CLEAN.replace(",", ";"), {}),
        (CLEAN.replace(",", "\t"), {}),
        (CLEAN.replace(",", "|"), {}),
        (CLEAN.replace(",", " , "), {}),
        (CLEAN.replace(",", ":"), {"sep": ":"}),
        ('Title\n  x  "kind" y\n1.5  a  0 \r\n\n  2 é   1\n3    c 0', {"sep": "space", "skip": 1}),
        (CLEAN.replace(",", "\t"), {"sep": "\\t"}),
        (CLEAN.replace("a", '"a"').replace("kind", '"kind"'), {}),
        (CLEAN.replace("a", "'a'"), {"quote": "'"}),
        ('A "title\r\n\r\n' + CLEAN, {"skip": 2}),
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (CLEAN.encode("utf-8-sig"), {"encoding": "utf-8-sig"}),
        (CLEAN.replace("kind", '"kind\n"'), {}),
        (CLEAN.partition("\n")[2], {"names": "x,kind,y"}),
        (CLEAN, {"names": ["x", "kind", "y"]}),
        (CLEAN.replace("x,kind,y", "p,q,r"), {"names": "x,kind,y", "header": True}),
    ],
)
def test_every_way_of_saving_gives_the_same_cells(write, content, options):
    assert read(write(content), **options) == COLUMNS


@pytest.mark.parametrize(("name", "compress"), [("d.csv.gz", gzip.compress), ("d.tsv.bz2", bz2.compress)])
def test_compressed(write, name, compress):
    assert read(write(compress(CLEAN.encode()), name)) == COLUMNS


def test_a_file_name_is_never_a_pattern(write):
    write("x,y\n9,9\n", "d1.csv")
    assert read(write(CLEAN, "d[1].csv")) == COLUMNS


def test_a_quoted_comma_and_line_break_are_one_cell(write):
    assert read(write('t,y\n"a, b\nc, ""d""",1\ne,2\n'))["t"] == ['a, b\nc, "d"', "e"]


def test_semicolons_win_over_decimal_commas_without_a_header(write):
    assert read(write("1,5;2,5\n3,5;4,5\n"), ["c2"]) == {"c1": ["1,5", "3,5"], "c2": ["2,5", "4,5"]}


def test_semicolons_inside_cells_do_not_make_a_separator(write):
    assert read(write("t,y\n" + "a;b,1\n" * 80))["t"] == ["a;b"] * 80


def test_a_first_row_of_words_is_data_when_columns_are_asked_for_by_position(write):
    assert read(write("ham\thello\nspam\twin\n"), ["c1"])["c1"] == ["ham", "spam"]


def test_a_header_may_hold_numbers(write):
    assert read(write("y,2019,2020\n1,2,3\n")) == {"y": ["1"], "2019": ["2"], "2020": ["3"]}


def test_a_number_in_the_first_row_is_not_taken_for_a_name_unless_told(write):
    path = write("0,1\n5,6\n")
    with pytest.raises(InputError, match="header=True"):
        read(path, ["1"])
    assert read(path, ["1"], header=True) == {"0": ["5"], "1": ["6"]}


def test_an_empty_line_in_a_single_column_is_a_row(write):
    assert read(write("y\n1\n\n3\n")) == {"y": ["1", "", "3"]}


def test_a_stray_quote_does_not_swallow_rows(write):
    path = write('y,t\n1,"so he said\n0,yes\n1,and "no" too\n0,fine\n')
    with pytest.raises(InputError, match=r"line 2: .*quote='none'"):
        read(path)
    assert read(path, quote="none")["y"] == ["1", "0", "1", "0"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("x,y", "no rows"),
        ("x,y\n" + "\n" * 100, "no rows"),
        ("1,2\n\n" + CLEAN.partition("\n")[2], "line 1: 2 cells.*skip=2"),
        ("7,a,0\n" + CLEAN, "Line 2 has that name.*skip=1"),
        (CLEAN + "4,d\n", "line 5: 2 cells"),
        (CLEAN + "4,d,1\n" * 100 + "\n4,d,1,1\n", "line 106: 4 cells"),
        (CLEAN.replace(",", ":"), "sep='space'"),
        (CLEAN.encode("cp1252"), "as in encoding="),
        (CLEAN.encode("utf-16"), "as in encoding="),
        pytest.param(b"x,y\n" + b"a,1\n" * 9000 + b"\xe9,1\n", "as in encoding=", id="late-bad-byte"),
        pytest.param("x,y\n" + "a" * 5_000_000, "line 2: over .* bytes", id="long-line"),
        pytest.param("y" + ",a" * 50_000 + "\n" + "1," * 50_000 + "1", "the limit is 50,000", id="wide"),
        ('y,"t\n1,a\n2,"b"\n3,c\n', "line 1: a quoted cell"),
        ("x,x,y\n1,2,3\n", "more than one column named 'x'"),
        ("x,yy\n1,2\n", "Did you mean 'yy'"),
    ],
)
def test_a_refusal_names_the_cause(write, content, message):
    with pytest.raises(InputError, match=message):
        read(write(content))


def test_a_truncated_archive_is_refused(write):
    packed = gzip.compress(("x,y\n" + "".join(f"{i},1\n" for i in range(50_000))).encode())
    with pytest.raises(InputError, match="cannot be read"):
        read(write(packed[: len(packed) // 2], "d.csv.gz"))


@pytest.mark.parametrize(
    "options",
    [{"sep": ",,"}, {"quote": ","}, {"decimal": ";"}, {"skip": -1}, {"encoding": "hex"}, {"format": "xls"}],
)
def test_a_bad_option_is_named(write, options):
    with pytest.raises(InputError, match=f"^{next(iter(options))} "):
        read(write(CLEAN), **options)


def test_sources_that_are_not_tables(write, tmp_path):
    for source, message in [
        (tmp_path / "absent.csv", "no such file"),
        (write("PK", "book.xls"), "xls files are not read"),
        (write("PK", "book.xlsx"), "cannot be read as a workbook"),
        (write(CLEAN, "d.parquet"), "cannot be read as Parquet"),
        ([[1, 2]], "not list"),
    ]:
        with pytest.raises(InputError, match=message):
            read(source)
