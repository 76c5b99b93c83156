import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_svmlight_file

from talweg.io.sparse import libsvm
from talweg.io.sparse.scanning import Malformed

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)
floats = st.one_of(st.floats(-1e99, 1e99).filter(lambda x: x == 0 or abs(x) > 1e-280), st.floats(-2, 2, width=32))
numbers = st.builds(str.format, st.sampled_from(["{!r}", "{:.16g}", "{:+.18e}", "{:.3f}", "{:.0E}", "{:.25f}"]), floats)
blanks = st.sampled_from([" ", "  ", "\t"])


@st.composite
def lines(draw):
    pairs = [f"{index}:{draw(numbers)}" for index in sorted(draw(st.sets(st.integers(0, 2**31 - 2), max_size=5)))]
    words = [draw(numbers), *draw(st.sampled_from([[], ["qid:3"]])), *pairs]
    return draw(blanks).join(words) + draw(st.sampled_from(["\n", "\r\n", " \n", " # 9:9\n", "\n\n", "\n# note\n"]))


@seeded
@given(st.lists(lines(), min_size=1, max_size=5))
def test_it_reads_what_scikit_learn_reads_to_the_last_bit(rows):
    text = "".join(rows).encode()
    X, y = load_svmlight_file(io.BytesIO(text), zero_based=True)
    parsed = libsvm.parse(text)
    assert parsed.numbers["label"].tolist() == y.tolist()
    assert parsed.entries.ends.tolist() == X.indptr.tolist()
    assert (parsed.entries.keys.tolist(), parsed.entries.values.tolist()) == (X.indices.tolist(), X.data.tolist())


@settings(seeded, max_examples=1000)
@given(st.lists(st.sampled_from(["1", "23", " ", " ", ":", " 4:", ".", "-", "+", "e", "#", "\n", "x"]), max_size=12))
def test_whatever_it_accepts_means_the_same_to_python(pieces):
    text = "".join(pieces) + "\n"
    try:
        rows = [words for line in text.split("\n") if (words := line.partition("#")[0].split())]
        pairs = [[word.split(":") for word in words[1:]] for words in rows]
        expected = [sorted((int(key), float(value)) for key, value in row) for row in pairs]
        sizes = [float(words[0]) for words in rows] + [value for row in expected for _, value in row]
        sound = all(key.isdigit() and int(key) < 2**32 for row in pairs for key, _ in row)
        sound &= all(len(dict(row)) == len(row) for row in expected) and all(abs(x) <= 1e100 for x in sizes)
    except ValueError:
        sound = False
    if not sound:
        with pytest.raises(Malformed):
            libsvm.parse(text.encode())
        return
    entries = libsvm.parse(text.encode()).entries
    found = list(zip(entries.keys.tolist(), entries.values.tolist(), strict=True))
    assert (found, np.diff(entries.ends).tolist()) == (
        [pair for row in expected for pair in row],
        [*map(len, expected)],
    )


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("1 7:", "value of '7:'"),
        ("1 7", "'7' is not index:value"),
        (f"1 {2**40}:1", "above 4,294,967,295"),
        (f"1 {2**64 + 5}:1", "above 4,294,967,295"),
        ("1 -3:1", "not index:value"),
        ("1,0.5,3", "label, not '1,0.5,3'"),
        ("nan 1:1", "label"),
        ("1 1:inf", "value"),
        ("1 1:1e101", "value"),
        ("1 1:0,5", "value"),
        ("1 qid:x 1:1", "not index:value"),
        ("1 5:1 2:1 5:3", "index 5 comes more than once"),
    ],
)
def test_an_error_has_a_line_and_a_cause(line, problem):
    with pytest.raises(Malformed) as caught:
        libsvm.parse(f"# note\r\n1 1:1\r\n\r\n{line}\n1 1:1\n".encode())
    assert caught.value.line == 3
    assert problem in caught.value.problem
