"""A stream's predictions, written as soon as they are made."""

import os
import stat
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from talweg.cli.earlier import EarlierFiles
from talweg.cli.predictions import csv_header, emit, numbers
from talweg.incremental.labels import class_probabilities
from talweg.incremental.learner import Scores
from talweg.incremental.state import LOGIT
from talweg.io.arrays import from_numpy, from_strings, text_bytes, to_numpy
from talweg.io.cells import category_key
from talweg.io.notation.csv_text import cells, csv_lines
from talweg.io.table import Batch, Table
from talweg.tabular.features.target import typed_labels
from talweg.tabular.stream.model import StreamModel
from talweg.wording import notes, quoted

#: The other class that a first label suggests.
PARTNERS = {"0": "1", "-1": "1", "true": "false", "false": "true", "True": "False", "False": "True"}


class Answers:
    """A row of CSV for each row of a stream, which is empty for one that was skipped.

    The header is written with the first predictions, so it has a probability for the classes known by then.

    Parameters
    ----------
    path : str
        The file, or - for standard output.
    keep : sequence of str
        The columns to copy.
    earlier : EarlierFiles
        It keeps what the file held.
    """

    def __init__(self, path: str, keep: Sequence[str], earlier: EarlierFiles) -> None:
        self.path, self.keep, self.earlier = path, keep, earlier
        self.stream: Any = None
        self.is_file = False
        self.shown: list[str] = []
        self.noted = False
        #: How many rows have been written whole.
        self.rows = 0
        self._synced = 0
        #: Skipped rows that came before the first prediction.
        self._held: list[Batch] = []

    def write(self, model: StreamModel, batch: Batch, good: np.ndarray, scores: list[Scores]) -> None:
        """Write the rows of a batch. The scores are of its `good` rows."""
        if not self.stream:
            if not good.any():
                self._held.append(batch)
                return
            self._open(model, batch)
        if not good.any():
            columns = [from_strings([""] * len(batch))] * (1 + len(self.shown))
        elif good.all():
            columns = self._predictions(model, batch, scores)
        else:
            places = from_numpy(np.where(good, good.cumsum() - 1, good.sum()))
            found = self._predictions(model, batch.where(good), scores)
            columns = [pa.concat_arrays([each, from_strings([""])]).take(places) for each in found]
        blank = from_strings([""] * len(batch)) if self.keep else None
        columns += (cells(batch[name].verbatim()) if name in batch else blank for name in self.keep)
        self._emit(csv_lines(columns))

    def sync(self, model: StreamModel) -> None:
        """Have all the rows so far on the disk, before a model that has passed them is."""
        if self._held:
            self._open(model, self._held[0])
        if self.is_file and self.rows > self._synced:
            written, self.rows = self.rows, self._synced  # after a failure there is no knowing which were lost
            os.fsync(self.stream.fileno())
            self.rows = self._synced = written

    def close(self) -> None:
        if self.stream and self.path != "-":
            self.stream.close()

    def _predictions(self, model: StreamModel, batch: Batch, scores: list[Scores]) -> list[pa.Array]:
        if model.learner.config.classify:
            best, shares = map(np.concatenate, zip(*(self._classes(model, piece) for piece in scores), strict=True))
            return [cells(from_strings([*model.labels.codes, ""])).take(from_numpy(best)), *map(numbers, shares.T)]
        values = model.learner.config.loss.mean(np.concatenate([piece.values[:, 0] for piece in scores]))
        return [numbers(values * model.target.exposure_factors(batch))]

    def _emit(self, lines: pa.Array, counted: bool = True) -> None:
        """If a file takes only a part, it is left with whole rows. Of a pipe, none count as delivered."""
        start = self.stream.tell() if self.is_file else 0
        try:
            emit(self.stream, text_bytes(lines))
            self.stream.flush()
        except OSError as error:
            if self.is_file:
                ends = start + np.append(0, to_numpy(pc.binary_length(lines)).cumsum())
                whole = int(ends.searchsorted(self.stream.tell(), "right")) - 1
                self.rows += whole * counted
                self.stream.truncate(ends[whole])
            raise OSError(error.errno, error.strerror, "standard output" if self.path == "-" else self.path) from None
        self.rows += len(lines) * counted

    def _open(self, model: StreamModel, batch: Batch) -> None:
        """Write the header, and any rows that were held back for it."""
        held, self._held = self._held, []
        table = Table(batch.source, "", batch.records.schema.names, replace(batch.options, names=()))
        self.keep = table.find_all([*["tag"] * (model.plan.sparse == "vw"), *self.keep])
        if model.learner["link"] == LOGIT:
            labels = list(model.labels.codes)
            labels += [PARTNERS[labels[0]]] if len(labels) == 1 and labels[0] in PARTNERS else []
            self.shown = list(map(str, typed_labels(labels, False)))
        header = csv_header(["prediction", *(f"p_{label}" for label in self.shown)], self.keep)
        if self.path == "-":
            self.stream = sys.stdout.buffer
        else:
            self.earlier.move(self.path)
            self.stream = open(os.path.expanduser(self.path), "wb", buffering=0)  # noqa: SIM115
            self.is_file = stat.S_ISREG(os.fstat(self.stream.fileno()).st_mode)
        self._emit(from_strings([header.decode()]), counted=False)
        for each in held:
            self.write(model, each, np.zeros(len(each), bool), [])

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
        if model.threshold is not None:
            best = (found[:, 1] > model.threshold).astype(np.intp)
        unseen = max(places.count(-1), 2 - known, 1)
        spare = found[:, known:].sum(axis=1) / unseen
        return best, np.column_stack([found, spare])[:, places]
