"""Predictions as CSV in UTF-8, a batch at a time."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from talweg.blocks.threads import mapped_ahead
from talweg.cli.messages import clear_progress
from talweg.errors import InputError
from talweg.io.arrays import TEXT, from_numpy, from_strings
from talweg.io.notation.csv_text import cells, csv_rows
from talweg.io.table import Batch, Table
from talweg.tabular.model.contributions import Explainer
from talweg.wording import printable, quoted

#: Rows that one thread writes out at a time: a few megabytes of text.
ROWS_AT_ONCE = 2**16


def csv_chunks(
    model: Any,
    table: Table,
    keep: Sequence[str],
    per_exposure: bool,
    threshold: float | None,
    explainer: Explainer | None,
) -> Iterator[bytes]:
    """The header comes with the first rows, so that data refused at once leaves no output."""
    with_chances = model.target.predicts_probabilities
    names = ["prediction", *(f"p_{label}" for label in model.classes if with_chances)]
    header = csv_header([*names, *(_contribution_names(explainer) if explainer else [])], keep)
    step = min(ROWS_AT_ONCE, explainer.most_rows) if explainer else ROWS_AT_ONCE
    labels = cells(from_strings([str(label) for label in model.classes]))

    def text(scored: tuple[Batch, np.ndarray]) -> bytes:
        batch, scores = scored
        values = model.predictions(batch, scores, per_exposure, threshold)
        columns = [labels.take(from_numpy(values)) if model.classes else numbers(values)]
        if with_chances:
            columns += map(numbers, model.probabilities(scores).T)
        if explainer:
            columns += (numbers(each) for part in explainer.parts(batch) for each in part.T)
        columns += (cells(batch[name].verbatim()) for name in keep)
        return csv_rows(columns)

    parts = (
        (batch.between(start, start + step), scores[start : start + step])
        for batch, scores in model.scored(table, keep, per_exposure)
        for start in range(0, len(batch), step)
    )
    for rows in mapped_ahead(text, parts):
        yield header + rows
        header = b""


def _contribution_names(explainer: Explainer) -> list[str]:
    """They have a prefix, so that the table's own columns can be kept beside them."""
    model = explainer.model
    endings = [f" for {label}" for label in model.classes] if len(model.coef) > 1 else [""]
    return [f"effect_{name}{ending}" for name in explainer.names for ending in endings]


def csv_header(names: Sequence[str], keep: Sequence[str]) -> bytes:
    if clash := set(names).intersection(keep):
        raise InputError(f"--keep: the output already has a column named {quoted(min(clash))}")
    return (",".join(cells(from_strings([*names, *keep])).to_pylist()) + "\n").encode()


def emit(stream: Any, chunk: bytes) -> None:
    """A terminal is shown control characters, and obeys none."""
    if stream is sys.stdout.buffer and sys.stdout.isatty():
        clear_progress()
        stream.write("\n".join(map(printable, chunk.decode().split("\n"))).encode())
        stream.flush()
    else:
        rest = memoryview(chunk)
        while rest:  # a stream without a buffer may take only a part
            rest = rest[stream.write(rest) :]


def numbers(values: np.ndarray) -> pa.Array:
    """The shortest text that reads back as the same number."""
    return from_numpy(values).cast(TEXT)
