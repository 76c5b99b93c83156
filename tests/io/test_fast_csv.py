"""The parallel and compiled readers of delimited text, against Python's own."""

import csv
import io

import numpy as np
import pytest

from talweg.errors import InputError
from talweg.io import delimited
from talweg.io.fast_csv.bitmaps import LANES
from talweg.io.fast_csv.scanning import scan
from talweg.io.options import ReadOptions
from talweg.io.sources import open_table

PIECES = ["", "a", "7", "é", "\0", " ", ",", "1234567", "12345678", "x" * 70]
DAMAGE = ['"', '""', "\n", "\r", ",", "\r\n"]


def padded(text):
    return np.frombuffer(text.encode() + bytes(LANES), np.uint8).copy()


def written(rng, rows, width):
    text = io.StringIO()
    writer = csv.writer(text, quoting=int(rng.integers(2)), lineterminator=["\n", "\r\n"][rng.integers(2)])
    for _ in range(rows):
        writer.writerow(
            "".join(PIECES[k] for k in rng.integers(len(PIECES), size=rng.integers(4))) for _ in range(width)
        )
    return text.getvalue()


def test_the_scanner_reads_as_the_csv_module_does_or_declines():
    rng = np.random.default_rng(0)
    declined = 0
    for trial in range(400):
        width = int(rng.integers(2, 5))
        text = written(rng, rng.integers(1, 40), width)
        for _ in range(trial % 3):
            at = rng.integers(len(text))
            text = text[:at] + DAMAGE[rng.integers(len(DAMAGE))] + text[at:]
        columns = scan(padded(text), ",", '"', rng.random(width) < 0.5)
        if columns is None:
            assert trial % 3
            declined += 1
        else:
            rows = [list(row) for row in zip(*(each.to_pylist() for each in columns), strict=True)]
            assert rows == list(csv.reader(io.StringIO(text, newline=""), strict=True))
    assert declined > 100


def test_codes_number_the_spellings_as_they_first_occur():
    cells = [f"{k}{'_' * (k % 20)}" for k in np.random.default_rng(0).integers(9000, size=9000)]
    column, _ = scan(padded("".join(f'{cell};"\n' for cell in cells)), ";", "", [True, False])
    assert column.dictionary.to_pylist() == list(dict.fromkeys(cells))
    assert column.to_pylist() == cells


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Reads a file of many small chunks, with one line in place of its 901st row."""
    monkeypatch.setattr(delimited.DelimitedTable, "_block_bytes", 512)

    def read(line):
        lines = [b"a,b\n", *(b"%d,k%d\n" % (i, i % 3) for i in range(1000))]
        lines[901] = line
        (tmp_path / "t.csv").write_bytes(b"".join(lines))
        batches = list(open_table(tmp_path / "t.csv", ReadOptions(), []).batches(["a", "b"]))
        assert np.concatenate([batch.rows for batch in batches]).tolist() == list(range(1, 1001))
        assert any(batch["b"].is_coded for batch in batches)
        return {name: [cell for batch in batches for cell in batch[name].verbatim().to_pylist()] for name in "ab"}

    return read


@pytest.mark.parametrize("cell", ["plain", 'a "quoted" word', "two\nlines", "many\n" * 90])
def test_no_row_is_lost_or_repeated_where_another_parser_takes_over(read, cell):
    found = read(b'900,"%b"\n' % cell.replace('"', '""').encode())
    assert found["a"] == list(map(str, range(1000)))
    assert found["b"] == [cell if i == 900 else f"k{i % 3}" for i in range(1000)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"1,2,3\n", "line 902: 3 cells"),
        (b'1,"open\n', "line 902: a quoted cell does not end"),
        (b"a,b\n", "line 902: it repeats the header"),
        (b"1,\xff\n", "is not utf-8 text"),
    ],
)
def test_a_bad_line_far_down_is_named(read, line, message):
    with pytest.raises(InputError, match=message):
        read(line)
