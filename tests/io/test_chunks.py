import csv
import io

import pytest

from talweg import InputError
from talweg.io import chunks
from talweg.io.options import ReadOptions
from talweg.io.origin import Origin

LINES = ["first", "", "é" * 40, "a 𝄞 b", "\ufeffnot a mark here", "last"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_no_size_cuts_a_line_or_a_character(write, encoding, end):
    origin = Origin("d", str(write(end.join(LINES).encode(encoding))))
    for size in range(1, 140):
        found = list(chunks.line_chunks(origin, encoding.removesuffix("-sig"), size))
        assert all(chunk.endswith((b"\n", b"\r")) for chunk in found)
        assert [line for chunk in found for line in chunk.decode().splitlines()] == LINES


@pytest.mark.parametrize("skip", range(12))
def test_skipped_lines_may_span_chunks(write, skip):
    lines = [f"line {i}\n".encode() for i in range(10)]
    origin = Origin("d", str(write(b"".join(lines))))
    for size in 3, 16, 1000:
        assert b"".join(chunks.file_chunks(origin, ReadOptions(skip=skip), size)) == b"".join(lines[skip:])


def test_a_small_file_is_one_chunk_that_ends_in_a_line_feed(write):
    assert list(chunks.file_chunks(Origin("d", str(write(b"a\nb"))), ReadOptions())) == [b"a\nb\n"]


def test_an_unfinished_line_is_dropped_on_a_stop(write):
    seen = []
    for chunk in chunks.line_chunks(Origin("d", str(write(b"1\n23"))), "utf-8", 100, stopped=lambda: bool(seen)):
        seen.append(chunk)
    assert seen == [b"1\n"]


def test_an_endless_line_is_refused(write, monkeypatch):
    monkeypatch.setattr(chunks, "MAX_LINE_BYTES", 100)
    with pytest.raises(InputError, match="a line of over 100 bytes"):
        list(chunks.line_chunks(Origin("d", str(write(b"a" * 200))), "utf-8", 10))


def test_no_cut_falls_inside_a_quoted_cell():
    rows = [["a", "two\nlines"], ['say "hi"\n\n', "b,c"], ["", "d"]]
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    found = chunks.row_chunks(text.getvalue().encode().splitlines(keepends=True), ",", '"')
    assert [list(csv.reader(io.StringIO(chunk.decode()))) for chunk in found] == [[row] for row in rows]


def test_a_chunk_longer_than_the_longest_row_is_still_cut_between_rows(monkeypatch):
    monkeypatch.setattr(chunks, "MAX_ROW_BYTES", 20)
    rows = b"1,2\n" * 10
    assert list(chunks.row_chunks([rows + b'3,"a\n', b'b"\n'], ",", '"')) == [rows, b'3,"a\nb"\n']
