"""A stream's model at rest."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from talweg.io.several import SeveralTables
from talweg.io.table import Batch, Table
from talweg.tabular.model.predicting import Predictor
from talweg.tabular.stream.columns import parts, portions
from talweg.tabular.stream.model import SCORES_AT_ONCE, StreamModel
from talweg.tabular.stream.plan import Plan


class SavedStream(StreamModel, Predictor):
    """What `talweg.load` returns for the file of `talweg stream`."""

    @property
    def training(self) -> Plan:
        return self.plan

    @property
    def _inputs(self) -> list[str]:
        return list(self.columns)

    @property
    def _holdings(self) -> tuple[dict[str, str], str | None]:
        kinds = {name: each.holds for name, each in self.columns.items() if each.holds in ("numbers", "dates")}
        return dict(kinds), self.plan.date_format

    def open(self, data: Any, **reader: Any) -> Table:
        table = super().open(data, **reader)
        return SeveralTables([table], table.source) if table.omits_missing else table

    def _scored(self, batches: Iterable[Batch]) -> Iterator[tuple[Batch, np.ndarray]]:
        learner, target = self.learner, self.target
        order = np.argsort([target.code(label) for label in self.labels.codes][: len(target.labels)])  # type: ignore[arg-type]
        step = SCORES_AT_ONCE // learner.outputs
        pieces = (whole.between(i, min(i + step, len(whole))) for whole in batches for i in range(0, len(whole), step))
        for batch in (each for piece in pieces for each in portions(self.plan, piece)):
            responses = np.column_stack([np.zeros((len(batch), 2)), self.plan.roles.offsets(batch)])
            responses = self.with_start(batch, responses) if self.start else responses
            scores = learner.scores(self._rows(parts(self.plan, self.columns, batch, learning=False), responses, False))
            yield batch, scores[:, order] if len(order) > 2 else -scores if order[:1].any() else scores
