"""The scores of one row, in microseconds.

A model's formulas become one Python function with a line for each operation. Its source has no text of the user's:
names, tables and constants are all given to it as values.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from talweg.inputs import LARGEST
from talweg.io.options import ReadOptions
from talweg.io.sparse.keys import ABSENT
from talweg.io.sparse.scanning import Malformed
from talweg.io.sparse_text import SPARSE_FORMATS
from talweg.io.table import Batch
from talweg.tabular.deploy.formula import Node, apply, in_order, total
from talweg.tabular.deploy.parts import TermFormulas, entry
from talweg.tabular.deploy.row_reading import RowReading, Unusual
from talweg.tabular.deploy.scorecard import Scorecard
from talweg.tabular.deploy.sparse_rows import SOURCE, line_of
from talweg.tabular.features.hashed import Hashed

#: From a row to its scores, of shape (1, scores), and its exposure. It gives None for a row that it cannot read.
RowScorer = Callable[[Any], tuple[np.ndarray, float] | None]

#: Python for each operation. `{0}`, `{1}` and `{2}` are the operands, and `{data}` is the node's.
EXPRESSIONS = {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "log": "log({0})",
    "less": "{0} < {1}",
    "equal": "{0} == {1}",
    "either": "{0} or {1}",
    "where": "{1} if {0} else {2}",
    "is_missing": "{0} != {0}",
    "filled": "{0} if {0} == {0} else {1}",
    "take": "{data}[{0}]",
    "item": "{0}[{data}]",
    "steps": "bisect_left({data}, {0}) if {0} == {0} else len({data}) + 1",
    "refusal": "{0} and refuse()",
    "cell": "{data}[1](row[{data}[0]])",
    "number_cell": (
        f"cell if type(cell := row[{{data}}[0]]) is float and {-LARGEST} < cell < {LARGEST} else {{data}}[1](cell)"
    ),
}


def row_scorer(card: Scorecard, per_exposure: bool) -> RowScorer:
    """Make the function that scores one row. With `per_exposure`, it needs no exposure."""
    if card.sparse:
        return _sparse_scorer(card, card.sparse)
    encoding, roles = card.encoding, card.target.roles
    words = {term.name: term for term in encoding.columns if isinstance(term, Hashed) and term.unit == "words"}
    if (encoding.paired & words.keys()) or (per_exposure and not roles.exposure):
        return lambda row: None
    reading = RowReading(card)
    parts = [part for term in TermFormulas(reading).by_term() for part in term]
    starts = dict(zip(encoding.by_name, encoding.starts, strict=False))
    offset = reading.required(roles.offset) if roles.offset else 0.0
    exposure = reading.exposure(roles.exposure) if roles.exposure and not per_exposure else 1.0
    read = _compiled(
        apply("list", *(entry(part.features, part.place) for part in parts), encoding.width),
        apply("list", *(part.value or 1.0 for part in parts), 1.0),
        apply("list", *(reading.words(term, starts[name]) for name, term in words.items())),
        total([offset]),
        total([exposure]),
        apply("list", *reading.refusals),
    )
    effects = np.insert(card.effects, encoding.width, card.intercept, axis=0)

    def score(row: Any) -> tuple[np.ndarray, float] | None:
        if type(row) is not dict and not isinstance(row, Mapping):
            return None
        try:
            features, values, lists, offset, exposure, _ = read(row if type(row) is dict else dict(row))
        except (Unusual, KeyError, UnicodeError):
            return None
        for more in lists:
            features += more
            values += [1.0] * len(more)
        scores = np.array(values).dot(effects.take(features, axis=0))[None]
        return scores + offset if offset else scores, exposure

    return score


def _refuse() -> None:
    raise Unusual


def _compiled(*outputs: Node) -> Callable[[dict[str, Any]], Sequence[Any]]:
    known: dict[str, Any] = {"log": math.log, "bisect_left": bisect_left, "refuse": _refuse}
    names: dict[Node, str] = {}
    lines = ["def read(row):"]
    for number, node in enumerate(in_order(outputs)):
        data = f"data_{number}"
        known[data] = node.data.tolist() if isinstance(node.data, np.ndarray) else node.data
        names[node] = data if node.op == "constant" else f"value_{number}"
        args = [names[each] for each in node.args]
        if node.op == "list":
            lines.append(f"    {names[node]} = [{', '.join(args)}]")
        elif node.op != "constant":
            lines.append(f"    {names[node]} = {EXPRESSIONS[node.op].format(*args, data=data)}")
    lines.append(f"    return {', '.join(names[each] for each in outputs)}")
    exec("\n".join(lines), known)
    return known["read"]


def _sparse_scorer(card: Scorecard, kind: str) -> RowScorer:
    parse, options = SPARSE_FORMATS[kind].parse, ReadOptions(format=kind)
    no_columns = pa.RecordBatch.from_arrays([], names=[])
    terms = list(zip(card.encoding.columns, card.encoding.spans, strict=False))

    def score(row: Any) -> tuple[np.ndarray, float] | None:
        try:
            parsed = parse(line_of(row, kind)[0].encode())
        except (Malformed, UnicodeError):
            return None
        batch = Batch(no_columns, SOURCE, parsed.lines, options, parsed.entries)
        offset = card.target.roles.offset
        scores = card.intercept + parsed.numbers[offset] if offset else card.intercept
        for term, span in terms:
            assert isinstance(term, Hashed)
            entries = term.entries(batch)
            features = term.features_of(entries.keys)
            is_known = features != ABSENT
            scores = scores + entries.values[is_known].dot(card.effects[span].take(features[is_known], axis=0))
        return scores[None], 1.0

    return score
