"""With --skip-bad-lines, a stream gives what it would give without those lines, and an empty prediction for each."""

import json
from pathlib import Path

import numpy as np
import pytest

from talweg.io import chunks, streaming
from talweg.saving import container

ROWS = 120
BAD = {
    "csv": [
        b"1,2",
        b"1,2,x,1,9",
        b"oops,1,x,1",
        b"1e999,1,x,0",
        b"1,-1,x,0",
        b"1,1,x,what",
        b"1,1,\xff\xfe,1",
        b'1,1,"never closed,1',
        b"a,b,kind,y",
        b"\x00\x01\x02",
    ],
    "jsonl": [
        b"{oops",
        b"[1, 2]",
        b'{"a": "oops", "y": 1}',
        b'{"a": [1], "y": 1}',
        b'{"a": 1, "b": -1, "y": 1}',
        b'{"a": 1, "y": "what"}',
        b'{"kind": "\xff", "y": 1}',
    ],
    "vw": [b"1 |n a:", b"what |n a:1", b"1 -2 |n a:1", b"1 |n a:1e999", b"\xff\xfe"],
    "libsvm": [b"1 7:", b"what 1:1", b"1 1:1e999", b"1 x:1", b"\xff\xfe"],
}
OPTIONS = {"csv": "--target y --log b", "jsonl": "--target y --log b", "vw": "", "libsvm": ""}


def good_lines(suffix):
    rng = np.random.default_rng(0)
    for i in range(ROWS):
        a, b, kind = round(rng.normal(), 3), int(rng.integers(1, 5)), "xyz"[rng.integers(3)]
        y = int(a + rng.logistic() > 0)
        cell = f'"{kind},\n{kind}"' if i % 7 == 3 else kind
        yield {
            "csv": f"{a},{b},{cell},{y}",
            "jsonl": json.dumps({"a": a, "b": b, "kind": kind, "y": y}),
            "vw": f"{y} |n a:{a} b:{b} |k {kind}",
            "libsvm": f"{y} 1:{a} 2:{b}",
        }[suffix].encode()


def write(name, lines):
    Path(name).write_bytes(b"".join(line + b"\n" for line in [b"a,b,kind,y"] * name.endswith("csv") + list(lines)))


def spoiled(suffix, places):
    """The lines with bad ones among them, and whether each is bad."""
    lines = [(line, False) for line in good_lines(suffix)]
    for k, place in enumerate(places):
        lines.insert(place, (BAD[suffix][k % len(BAD[suffix])], True))
    return map(list, zip(*lines, strict=True))


def state(path):
    return {name: array.tolist() for name, array in container.read(path).arrays.items()}


def check_as_clean(run, suffix, lines, is_bad):
    write(f"clean.{suffix}", good_lines(suffix))
    write(f"t.{suffix}", lines)
    header, *clean = run(f"stream clean.{suffix} {OPTIONS[suffix]} -o expected --predictions -").out.splitlines()
    done = run(f"stream t.{suffix} {OPTIONS[suffix]} -o found --skip-bad-lines --predictions p.csv --json")
    assert state("found") == state("expected")
    assert [json.loads(done.out)[name] for name in ("rows", "skipped")] == [len(lines), sum(is_bad)]
    found_header, *found = Path("p.csv").read_text().splitlines()
    assert found_header == header
    assert [line for line, bad in zip(found, is_bad, strict=True) if not bad] == clean
    assert {line.strip(',"') for line, bad in zip(found, is_bad, strict=True) if bad} == {""}
    return done


@pytest.mark.parametrize("size", [700, streaming.CHUNK_BYTES])
@pytest.mark.parametrize("suffix", BAD)
def test_many_bad_lines_anywhere(run, suffix, size, monkeypatch):
    monkeypatch.setattr(streaming, "CHUNK_BYTES", size)
    places = [*np.random.default_rng(size).integers(15, ROWS, 30), *[60] * 12, ROWS + 42]
    assert check_as_clean(run, suffix, *spoiled(suffix, places)).err.count("skipped") == 10


@pytest.mark.parametrize("suffix", BAD)
def test_a_bad_first_row_decides_nothing(run, suffix):
    for bad in BAD[suffix]:
        check_as_clean(run, suffix, [bad, *good_lines(suffix)], [True] + [False] * ROWS)


@pytest.mark.parametrize("suffix", BAD)
def test_by_default_each_stops_the_stream_and_the_error_names_the_option(run, suffix):
    good = list(good_lines(suffix))
    write(f"clean.{suffix}", good)
    run(f"stream clean.{suffix} {OPTIONS[suffix]} -o expected")
    for bad in BAD[suffix]:
        write(f"t.{suffix}", [*good[:100], bad, *good[100:]])
        Path("model").unlink(missing_ok=True)
        loss = " --loss logistic" * (suffix in ("vw", "libsvm"))
        if b"what" in bad and not loss:  # in a file, such a word makes the target one of amounts
            continue
        assert "--skip-bad-lines" in run(f"stream t.{suffix} {OPTIONS[suffix]}{loss} -o model", status=2).err, bad
        assert "passing over the 100 rows" in run(f"stream t.{suffix} --resume model -o model --skip-bad-lines").err
        assert state("model") == state("expected")


@pytest.mark.parametrize("suffix", BAD)
def test_a_resume_finds_its_place_past_skipped_lines(run, suffix, monkeypatch):
    lines, _ = spoiled(suffix, [0, 15, 31, 32, 63, 69, 90, 100])
    write(f"t.{suffix}", lines)
    whole = run(f"stream t.{suffix} {OPTIONS[suffix]} --skip-bad-lines --delay 3 -o whole --predictions -").out
    write(f"t.{suffix}", lines[:70])
    first = run(f"stream t.{suffix} {OPTIONS[suffix]} --skip-bad-lines --delay 3 -o part --predictions -").out
    write(f"t.{suffix}", lines)
    monkeypatch.setattr(streaming, "CHUNK_BYTES", 500)
    assert "after 90 rows" in run(f"stream t.{suffix} --resume part -o strict --no-skip-bad-lines", status=2).err
    rest = run(f"stream t.{suffix} --resume part -o part --checkpoint-every 7 --predictions -")
    assert first + rest.out.partition("\n")[2] == whole
    assert state("part") == state("whole")
    assert "Skipped       8 bad lines" in rest.err


def test_notes_name_the_line_and_kept_cells_stay(run):
    write("t.csv", [b"1,1,x,1", b"2,1,x,0", b"", b"1,2", b"no,1,z,1", b"3,1,x,1"])
    done = run("stream t.csv --target y --skip-bad-lines --keep kind --predictions -")
    assert "skipped t.csv, line 5: 2 cells" in done.err
    assert "skipped t.csv, row 4, column 'a'" in done.err
    assert done.out.splitlines()[3:5] == [",,,", ",,,z"]


@pytest.mark.parametrize("suffix", BAD)
def test_a_line_over_the_limit_is_skipped(run, suffix, monkeypatch):
    monkeypatch.setattr(streaming, "CHUNK_BYTES", 700)
    monkeypatch.setattr(chunks, "MAX_LINE_BYTES", 1000)
    good = list(good_lines(suffix))
    check_as_clean(run, suffix, [*good[:50], b"1 " * 3000, *good[50:]], [False] * 50 + [True] + [False] * (ROWS - 50))


def test_bytes_that_another_encoding_lacks_are_skipped(run):
    write("t.csv", [b"1,1,\xe9,1", b"2,1,\x81,0", b"3,1,x,0"])
    found = json.loads(run("stream t.csv --target y --encoding cp1252 --skip-bad-lines --json").out)
    assert (found["learned"], found["skipped"]) == (2, 1)


def test_what_is_wrong_with_the_whole_stream_still_stops_it(run):
    write("t.csv", [b"1,2"] * 30)
    assert "no rows with a target" in run("stream t.csv --target y --skip-bad-lines", status=2).err
    write("t.csv", [b"1,1,x,c%d" % k for k in range(1001)])
    assert "more than 1,000 classes" in run("stream t.csv --target y --skip-bad-lines", status=2).err
