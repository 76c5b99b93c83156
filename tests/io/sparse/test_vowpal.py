import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from talweg.io.sparse import vowpal
from talweg.io.sparse.keys import paired
from talweg.io.sparse.scanning import Malformed, count_separators

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)
names = st.text("abé7_=-'#", min_size=1, max_size=4)
numbers = st.floats(-1e6, 1e6, width=32)
features = st.lists(st.tuples(names, st.none() | numbers), max_size=4)
spaces = st.lists(st.tuples(st.just("") | names, st.none() | numbers, features), min_size=1, max_size=3)
heads = st.tuples(numbers, numbers.map(abs), numbers).flatmap(lambda all: st.sampled_from([all[:k] for k in range(4)]))
tags = st.sampled_from(["", "'{} ", "'{}", "t{}"])


def written(name, value):
    return name if value is None else f"{name}:{value!r}"


@seeded
@given(
    st.lists(st.tuples(heads, tags, names, spaces), min_size=1, max_size=4), st.sampled_from(["\n", "\r\n", "\n \n"])
)
def test_what_is_written_is_read_back(rows, ending):
    text, expected = "", []
    for head, tag, name, groups in rows:
        text += "".join(f"{number!r} " for number in head) + tag.format(name)
        for space, scale, pairs in groups:
            text += " ".join(["|" + written(space, scale), *(written(*pair) for pair in pairs)])
            factor = 1 if scale is None else scale
            expected += [(f"{space}^" * bool(space) + f, (1 if x is None else x) * factor) for f, x in pairs]
        text += ending
    parsed = vowpal.parse(text.encode())
    entries, labels = parsed.entries, [name for name, _ in expected]
    assert list(zip(entries.spell(np.arange(len(expected))), entries.values.tolist(), strict=True)) == expected
    assert np.diff(entries.ends).tolist() == [sum(len(group[2]) for group in row[3]) for row in rows]
    assert len(set(zip(labels, entries.keys.tolist(), strict=True))) == len(set(labels)) == len(set(entries.keys))
    filled = [head + (math.nan, 1, 0)[len(head) :] for head, *_ in rows]
    np.testing.assert_array_equal(np.column_stack(list(parsed.numbers.values())), filled)
    assert parsed.tags().to_pylist() == [tag.format(name).strip().removeprefix("'") for _, tag, name, _ in rows]


def test_hashes_are_those_that_model_files_were_written_with():
    entries = vowpal.parse("1 | a |f a 1 é |user id=7\n".encode()).entries
    assert entries.keys.tolist() == [542153202, 2165542536, 4171932072, 248619019, 1697671874]
    assert entries.spaces.tolist() == [1329837598, 2829823097, 2829823097, 2829823097, 3377010203]
    assert paired(entries.keys[:2], entries.keys[1::-1]).tolist() == [3746327193, 1075602482]


def test_a_value_that_is_text_is_part_of_the_name_and_is_not_scaled():
    words = ["city:paris", "city:nantes", "city:info", "home:paris", ":paris", "u:http://a.b/c:", "x:-a", "x:e5"]
    entries = vowpal.parse(f"1 |f:2 {' '.join(words)} city paris:3 | :rome |f city:paris\n".encode()).entries
    names = [f"f^{word}" for word in words] + ["f^city", "f^paris", ":rome", "f^city:paris"]
    assert entries.spell(np.arange(len(names))) == names
    assert entries.values.tolist() == [1] * len(words) + [2, 6, 1, 1]
    assert len(set(entries.keys)) == len(names) - 1 and entries.keys[0] == entries.keys[-1]


def test_features_without_names_are_numbered_in_each_namespace():
    nameless, named = (
        vowpal.parse(
            f"1 |f:2 a {' '.join(f'{name(i)}:{i}.5' for i in range(120))} | {name(0)}:7\n".encode() * 2
        ).entries
        for name in (lambda i: "", str)
    )
    places = np.arange(1, len(named.keys))
    assert (nameless.keys.tolist(), nameless.values.tolist()) == (named.keys.tolist(), named.values.tolist())
    assert nameless.spell(places) == named.spell(places)


def test_hashes_of_similar_names_collide_no_more_than_chance():
    keys = vowpal.parse(b"1 |f " + " ".join(map(str, range(50_000))).encode() + b"\n").entries.keys
    expected = 2**18 * (1 - math.exp(-50_000 / 2**18))
    assert len(np.unique(keys >> 14)) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("abc |f x", "label must be one finite number, not 'abc'"),
        ("NaN |f x", "not 'NaN'"),
        ("1:0.5 2:1 |f x", "label must be"),
        ("1 -2 |f x", "weight must be a number, zero or more, not '-2'"),
        ("1 1 inf |f x", "base"),
        ("1 1 1 1 |f x", "where the | should"),
        ("'tag 1 |f x", "where the | should"),
        ("1,2,3", "no |"),
        ("1 |f x:", "in 'x:'"),
        ("1 |f x:1,5", "in 'x:1,5'"),
        ("1 |f x:nan", "in 'x:nan'"),
        ("1 |f:big x", "in '|f:big'"),
        ("1 |f:1e60 x:1e60", "within"),
        ("1 |f x:-Infinity", "in 'x:-Infinity'"),
        ("1 |f x:3rd", "in 'x:3rd'"),
        ("1 |f x:-", "in 'x:-'"),
        ("1 |f x:1e999", "in 'x:1e999'"),
        ("1 |f :", "in ':'"),
        ("1 |f city:paris|g x", "put a space before it"),
        ("1 |f a\0b", "not a feature"),
    ],
)
def test_an_error_has_a_line_and_a_cause(line, problem):
    with pytest.raises(Malformed) as caught:
        vowpal.parse(f"1 |f x\r\r{line}\n1 |f x\n".encode())
    assert caught.value.line == 2
    assert problem in caught.value.problem


@pytest.mark.parametrize("length", [0, 1, 63, 64, 65, 1000])
def test_separators_are_counted_in_text_of_any_length(length):
    text = np.random.default_rng(length).choice(list(b" \t\r\na\0\xa0"), length).astype(np.uint8).tobytes()
    expected = text.count(b"\n"), text.count(b"\r"), text.count(b" ") + text.count(b"\t")
    assert count_separators(np.frombuffer(text, np.uint8)) == expected
