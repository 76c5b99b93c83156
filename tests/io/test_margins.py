"""The lines around a table."""

import csv
import gzip
import io

import numpy as np
import pytest

from talweg import InputError
from talweg.io import delimited
from talweg.io.options import ReadOptions
from talweg.io.sources import open_table

ROWS = [[town, f"{i}.25", str(i % 3)] for i, town in enumerate(["Ely", "New York", "Lyon"] * 4)]
TABLE = "town,x,y\n" + "".join(",".join(row) + "\n" for row in ROWS)


def opened(path, expected=("y",), **options):
    table = open_table(path, ReadOptions.given(**options), expected)
    batches = list(table.batches(table.names))
    columns = [[cell for batch in batches for cell in batch[name].text().to_pylist()] for name in table.names]
    return table, list(map(list, zip(*columns, strict=True)))


ABOVE = [
    "Sales report\n\n",
    "Sales report,,\n,,\n",
    "y,,\n",
    "Sales, by town, 2024\nExported:,2024-01-31\n\n",
    '"A title\non two lines"\n',
    "sep=,\n",
    "\ufeffsep=,\nTitle\n",
    "# one, two, three\n# y\n",
    "# a long licence\n" * 300,
    "Account,DE12 3456\nFrom,01.01.2024\nBalance,12.50\n" * 10 + "\n",
    "Place,Values,\n",
    "```csv\n",
]
BELOW = [
    "\nSource: ONS, 2024\n",
    "Source: ONS,,\n",
    ",,\nFigures are provisional,,\n,,\n",
    "* provisional\n",
    "All figures are rounded",
    "------------\n",
    "---,---,---\n",
    "- - - - - -\n",
    "──────────\n",
    "..........\n",
    "(12 rows)\n",
    "# end\n",
    "Provisional\n",
    "Provisional data,,\n",
    "Figures for Ely, Lyon, and York are provisional\n",
    ",,\n,,\n",
    '\nFootnotes:\n1,"Rounded, and\nrevised"\n2,Estimated\n',
    "```\n",
    "\x1a",
]


@pytest.mark.parametrize(("above", "below"), [*((each, "") for each in ABOVE), *(("", each) for each in BELOW)])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_lines_around_the_table_are_passed_over(write, above, below, end):
    table, rows = opened(write((above + TABLE + below).replace("\n", end)))
    assert (table.names, rows) == (["town", "x", "y"], ROWS)
    assert ("from line" in table.layout, "at the end" in table.layout) == (bool(above), bool(below))


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("below", ["", "\nSource: ONS\n", "Source: ONS,,\n"])
@pytest.mark.parametrize(("name", "encoding"), [("d.csv.gz", "utf-8"), ("d.csv", "utf-16"), ("d.csv", "cp1252")])
def test_footnotes_in_files_that_are_read_from_the_start(write, monkeypatch, is_large, below, name, encoding):
    if is_large:
        monkeypatch.setattr(delimited, "SMALL_FILE_BYTES", 0)
        monkeypatch.setattr(delimited.DelimitedTable, "_block_bytes", 2**9)
    text = ("Café\n" + TABLE + TABLE.partition("\n")[2] * 30 + below).encode(encoding)
    table, rows = opened(write(gzip.compress(text) if name.endswith("gz") else text, name), encoding=encoding)
    assert rows == ROWS * 31
    assert sum(len(batch) for piece in table.pieces(2) for batch in piece.batches(["y"])) == len(rows)


@pytest.mark.parametrize("line", ["-----,--,-\n", ",kg,(%)\n", "------+---\n", "# a comment\n"])
def test_a_line_below_the_header(write, line):
    assert opened(write(TABLE.replace("\n", "\n" + line, 1)))[1] == ROWS


@pytest.mark.parametrize("line", ["# checked", "------"])
@pytest.mark.parametrize("sep", [",", " "])
@pytest.mark.parametrize("block", [2**7, 2**20])
def test_comments_among_the_rows_are_counted(write, monkeypatch, line, sep, block):
    monkeypatch.setattr(delimited.DelimitedTable, "_block_bytes", block)
    text = TABLE + TABLE.partition("\n")[2].replace("Lyon,5", f"{line}\nLyon,5") * 20
    table, rows = opened(write(text.replace("New York", '"New York"').replace(",", sep)))
    assert (rows, table.comments) == (ROWS * 21, 20)


@pytest.mark.parametrize("sep", [" ", "\t", ",", ";"])
def test_the_row_names_of_r(write, sep):
    lines = ['"town"|"x"|"y"', *(f'"{i}"|"{town}"|{x}|{y}' for i, (town, x, y) in enumerate(ROWS, 1))]
    table, rows = opened(write("\n".join(lines).replace("|", sep)))
    assert (table.names, rows) == (["town", "x", "y"], ROWS)
    assert [n for batch in table.batches(["row.names"]) for n in batch["row.names"].numbers()] == list(range(1, 13))


def test_a_separator_at_the_end_of_the_header_or_of_the_rows_alone(write):
    assert opened(write(TABLE.replace("\n", ",\n", 1)))[1] == ROWS
    table, rows = opened(write(TABLE.replace("\n", ",\n").replace(",\n", "\n", 1)))
    assert (table.names[:3], [row[:3] for row in rows]) == (["town", "x", "y"], ROWS)


@pytest.mark.parametrize("sep", [" ", ","])
def test_the_header_of_numpy(write, sep):
    table, rows = opened(write("# y|x\n1|2\n3|4\n".replace("|", sep)))
    assert (table.names, rows) == (["y", "x"], [["1", "2"], ["3", "4"]])


def test_a_title_above_a_table_without_a_header(write):
    assert opened(write("Title\n\n" + TABLE.partition("\n")[2]), ["c3"])[1] == ROWS


def test_a_mistyped_name_is_looked_for_below_the_title(write):
    with pytest.raises(InputError, match="Did you mean 'town'"):
        opened(write("Title,,\n,,\n" + TABLE), ["twon"])[0].find("twon")


@pytest.mark.parametrize(
    "last", ["New York,,", ",,", "NA,,", ",1.5,", "#12,1.5,2", '"Note: a\nb",1.5,2', "Ely,oops,1", "End of lease,1.5,2"]
)
def test_a_last_row_is_no_footnote(write, last):
    assert len(opened(write(f"{TABLE}{last}\n"))[1]) == len(ROWS) + 1


@pytest.mark.parametrize("rows", ["0,NA,spam\n1,2,ham\n2,3,ham\n3,4,ham\n", "a,b,ham\nc,d,spam\ne,f,ham\ng,h,ham\n"])
@pytest.mark.parametrize("header", [",x,spam\n", ",,spam\n"])
def test_a_value_that_is_also_a_name_is_no_header(write, header, rows):
    assert len(opened(write(header + rows), ["spam"])[1]) == 4


def test_a_stray_word_in_the_last_row_is_no_footnote(write):
    assert opened(write("x,y\n" + "1.5,ham\n2,spam\n" * 4 + "oops,ham\n"))[1][-1] == ["oops", "ham"]


@pytest.mark.parametrize("seed", range(300))
def test_no_row_of_a_plain_file_is_lost(write, seed):
    """Its cells are mostly missing, or look like notes, rules and names."""
    random = np.random.default_rng(seed)
    words = ["a", "New York", "see you at lunch", "#tag", "# note", "* star", "Note: hi", "---", "y", "two\nlines"]
    kinds = [["1.5", "-2", "300"], ["2024-01-31", "2023-05-06"], list(random.choice(words, 3))]
    columns = [random.choice(kinds[random.integers(3)] + ["", "NA"] * random.integers(3), 30) for _ in range(2)]
    rows = [list(row) for row in zip(*columns, random.choice(["y", "n"] if seed % 2 else kinds[0], 30), strict=True)]
    text = io.StringIO()
    csv.writer(text, delimiter=",;\t"[seed % 3]).writerows([["" if seed % 5 == 0 else "a", "b", "y"], *rows])
    assert opened(write(text.getvalue()))[1] == rows


def test_free_text_is_no_footnote(write):
    text = "message,y\n" + "see you at lunch,0\n" * 5 + "Note: call me back,1\nthis one has no label,\n"
    assert len(opened(write(text))[1]) == 7


@pytest.mark.parametrize("last", ["New Yo", "Ely,1.2", "Ely,1.25\n"])
def test_a_short_last_row_is_an_error(write, last):
    with pytest.raises(InputError, match="line 14: "):
        opened(write(TABLE + last))


@pytest.mark.parametrize(
    ("cells", "last", "is_cut"),
    [
        (["12.50", "7.25"], "12.5", True),
        (["12.50", "7.25"], "1", True),
        (["12.50", "7.25"], "112.75", False),
        (["12.5", "7.25", "3"], "12", False),
        (["north", "south"], "nor", True),
        (["north", "south"], "east", False),
        (["north", "south"], "", True),
        (["2024-01-31"], "2024-01", True),
        (['"a b"', '"c"'], '"d', True),
    ],
)
def test_a_file_that_seems_cut_off(write, cells, last, is_cut):
    text = "y,x\n" + "".join(f"1,{cell}\n" for cell in cells * 6) + f"2,{last}"
    assert ["cut off" in each for each in opened(write(text))[0].remarks] == [True] * is_cut
    assert not opened(write(text + '"' * (last[:1] == '"') + "\n"))[0].remarks


def test_a_detail_of_the_export_below_a_column_of_numbers(write):
    assert len(opened(write("x,z,y\n" + "1,2,3\n" * 6 + "\nGenerated:,2024-01-31,\n"))[1]) == 6


@pytest.mark.parametrize(
    ("text", "label"),
    [
        (TABLE + "Total,69,\n", "Total"),
        (TABLE + "Total (12 towns),69,\n", "Total (12 towns)"),
        (TABLE + "Total,69,12\nCount,12,12\n,,\n", "Total"),
        (TABLE + "Closing balance,,12\n\nSource: the bank\n", "Closing balance"),
        (TABLE.replace("\n", "\nOpening balance,,7\n", 1), "Opening balance"),
    ],
)
def test_a_row_that_sums_up_the_others_gets_a_note(write, text, label):
    (remark,) = opened(write(text))[0].remarks
    assert repr(label) in remark


@pytest.mark.parametrize("text", [TABLE.replace("Lyon", "Total"), TABLE + "Total Energies,1,2\n"])
def test_a_category_is_no_total(write, text):
    assert not opened(write(text))[0].remarks
