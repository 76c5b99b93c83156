"""Rows of LIBSVM or Vowpal Wabbit text that are held in memory, as lines or as dicts."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from talweg.errors import InputError
from talweg.io.options import ReadOptions
from talweg.io.origin import Origin, TextBuffer
from talweg.io.sparse.parsed import ParsedChunk
from talweg.io.sparse_text import SparseTable
from talweg.io.table import Batch
from talweg.wording import quoted

SOURCE = "the rows"
#: What tells a line of each format from the name of a file.
FEATURE_MARKS = {"libsvm": re.compile(r"(?:^|\s)\d+:[-+.\d]"), "vw": re.compile(r"\|")}
#: LIBSVM's parser needs a label, so a row without one gets this.
STAND_IN_LABEL = "0 "
NOT_IN_A_NAME = re.compile(r"[\s|]")


def are_rows(data: Any, kind: str) -> bool:
    """Whether this is a list of rows of the format `kind`, and not of paths."""
    if not isinstance(data, list | tuple) or not all(isinstance(row, str | Mapping) for row in data):
        return False
    marks = FEATURE_MARKS[kind]
    return any(isinstance(row, Mapping) or (marks.search(row) and not os.path.exists(row)) for row in data)


def line_of(row: Any, kind: str) -> tuple[str, bool]:
    """A row as one line that the parser of its format takes, and whether any label in it is the row's own."""
    if isinstance(row, Mapping):
        line = _libsvm_features(row) if kind == "libsvm" else _vowpal_features(row)
    elif isinstance(row, str):
        line = row.strip("\r\n")
    else:
        raise InputError(f"a row is a line of text or a dict, not {type(row).__name__}")
    if "\n" in line or "\r" in line:
        raise InputError(f"a row is one line, and {quoted(line)} has several")
    words = line.split(maxsplit=1)
    if kind == "vw":
        return (line if words and words[0][0] != "#" else "|") + "\n", True
    has_label = bool(words) and ":" not in words[0] and words[0][0] != "#"
    return (line if has_label else STAND_IN_LABEL + line) + "\n", has_label


def _libsvm_features(row: Mapping[Any, Any]) -> str:
    for index in row:
        if not (type(index) is int or isinstance(index, Integral) or (isinstance(index, str) and index.isdecimal())):
            raise InputError(f"a row of LIBSVM has a number for each index, and {quoted(index)} is no index")
    return " ".join(f"{index}:{_number(index, value)}" for index, value in row.items())


def _vowpal_features(row: Mapping[Any, Any]) -> str:
    """From each namespace to its features. A name that has a number is a feature of the default namespace."""
    parts = []
    for space, features in row.items():
        if isinstance(features, Mapping):
            words = [f"{_name(name)}:{_number(name, value)}" for name, value in features.items()]
        elif isinstance(features, Iterable) and not isinstance(features, str):
            words = [_name(name) for name in features]
        else:
            space, words = "", [f"{_name(space)}:{_number(space, features)}"]
        parts.append(" ".join([f"|{_name(space)}", *words]))
    return " ".join(parts)


def _name(name: Any) -> str:
    if NOT_IN_A_NAME.search(text := str(name)):
        raise InputError(f"a name in Vowpal Wabbit text has no space and no bar, and {quoted(text)} has")
    return text


def _number(name: Any, value: Any) -> str:
    if not (type(value) is float or isinstance(value, Real)):
        raise InputError(f"the value of the feature {quoted(name)} must be a number, not {quoted(value)}")
    return repr(float(value))


class RowsInMemory(SparseTable):
    """A table of rows that `are_rows` accepts.

    Parameters
    ----------
    rows : sequence of str or dict
        Each is one row of the table, even if it is empty.
    options : ReadOptions
        Its `format` is "libsvm" or "vw".
    """

    def __init__(self, rows: Sequence[Any], options: ReadOptions) -> None:
        assert options.format
        lines, has_label = zip(*(line_of(row, options.format) for row in rows), strict=True)
        self._has_label = np.array(has_label)
        origin = TextBuffer.of(Origin(SOURCE, ""), "".join(lines).encode())
        super().__init__(origin, replace(options, encoding="utf-8"), options.format)

    def batch_of(self, parsed: ParsedChunk, names: Sequence[str], lines_above: int) -> Batch:
        parsed.numbers["label"][~self._has_label[parsed.lines + lines_above]] = np.nan
        return super().batch_of(parsed, names, lines_above)
