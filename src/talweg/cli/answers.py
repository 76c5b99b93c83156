"""A stream's predictions, written as soon as they are made."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from talweg.cli.predictions import cells, csv_header, csv_rows, emit, numbers
from talweg.incremental.labels import class_probabilities
from talweg.incremental.learner import Scores
from talweg.incremental.state import LOGIT
from talweg.io.arrays import from_numpy, from_strings
from talweg.io.cells import category_key
from talweg.io.table import Batch, Table
from talweg.tabular.features.target import typed_labels
from talweg.tabular.stream.model import StreamModel
from talweg.wording import notes, quoted

#: The other class that a first label suggests.
PARTNERS = {"0": "1", "-1": "1", "true": "false", "false": "true", "True": "False", "False": "True"}


class Answers:
    """The header is written with the first rows, so it has a probability for the classes known by then."""

    def __init__(self, path: str | None, keep: Sequence[str]) -> None:
        self.path, self.keep = path, keep
        self.stream: Any = None
        self.shown: list[str] = []
        self.noted = False

    def write(self, model: StreamModel, batch: Batch, scores: list[Scores]) -> None:
        header = b"" if self.stream else self._open(model, batch)
        if model.learner.config.classify:
            best, shares = map(np.concatenate, zip(*(self._classes(model, piece) for piece in scores), strict=True))
            columns = [cells(from_strings([*model.labels.codes, ""])).take(from_numpy(best)), *map(numbers, shares.T)]
        else:
            values = model.learner.config.loss.mean(np.concatenate([piece.values[:, 0] for piece in scores]))
            columns = [numbers(values * model.target.exposure_factors(batch))]
        blank = from_strings([""] * len(batch)) if self.keep else None
        columns += (cells(batch[name].verbatim()) if name in batch else blank for name in self.keep)
        emit(self.stream, header + csv_rows(columns))
        self.stream.flush()

    def close(self) -> None:
        if self.stream and self.path != "-":
            self.stream.close()

    def _open(self, model: StreamModel, batch: Batch) -> bytes:
        table = Table(batch.source, "", batch.records.schema.names, replace(batch.options, names=()))
        self.keep = table.find_all([*["tag"] * (model.plan.sparse == "vw"), *self.keep])
        if model.learner["link"] == LOGIT:
            labels = list(model.labels.codes)
            labels += [PARTNERS[labels[0]]] if len(labels) == 1 and labels[0] in PARTNERS else []
            self.shown = list(map(str, typed_labels(labels, False)))
        header = csv_header(["prediction", *(f"p_{label}" for label in self.shown)], self.keep)
        assert self.path
        self.stream = sys.stdout.buffer if self.path == "-" else open(os.path.expanduser(self.path), "wb")  # noqa: SIM115
        return header

    def _classes(self, model: StreamModel, piece: Scores) -> tuple[np.ndarray, np.ndarray]:
        """Each row's likeliest code, and its probabilities. A lone class leaves some for the one still to come."""
        learner, known, count = model.learner, piece.classes, len(piece.values)
        scores = piece.values if known > 2 else learner.both_sides(piece.values, 1)
        best = scores[:, :known].argmax(axis=1) if known else np.full(count, len(model.labels.codes))
        codes = {category_key(label): code for label, code in model.labels.codes.items() if code < known}
        places = [codes.pop(category_key(label), -1) for label in self.shown]
        if codes and self.shown and known > 2 and not self.noted:
            self.noted = True
            notes.warning("the class %s came too late for a column of its own: see --classes", quoted(min(codes)))
        found = class_probabilities(learner, scores)
        unseen = max(places.count(-1), 2 - known, 1)
        spare = found[:, known:].sum(axis=1) / unseen
        return best, np.column_stack([found, spare])[:, places]
