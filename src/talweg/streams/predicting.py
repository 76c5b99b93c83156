"""A stream's model at rest."""

from collections.abc import Iterable, Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from talweg.streams.columns import parts
from talweg.streams.model import StreamModel, portions
from talweg.streams.plan import Plan
from talweg.tables.model import TableModel
from talweg.tables.several import SeveralTables
from talweg.tables.table import Batch, Table


class SavedStream(StreamModel):
    """What `talweg.load` returns for the file of `talweg stream`. It reads tables by the steps of `TableModel`."""

    _table_model: Any = TableModel
    predict, predict_proba, evaluate = _table_model.predict, _table_model.predict_proba, _table_model.evaluate
    scored, predictions, probabilities = _table_model.scored, _table_model.predictions, _table_model.probabilities

    @property
    def training(self) -> Plan:
        return self.plan

    @property
    def encoding(self) -> Any:
        return SimpleNamespace(names=list(self.columns))

    def open(self, data: Any, **reader: Any) -> Table:
        table = self._table_model.open(self, data, **reader)
        return SeveralTables([table], table.source) if table.omits_missing else table

    def _scored(self, batches: Iterable[Batch]) -> Iterator[tuple[Batch, np.ndarray]]:
        learner, target = self.learner, self.target
        order = np.argsort([target.code(label) for label in self.labels.codes][: len(target.labels)])  # type: ignore[arg-type]
        for batch in (each for whole in batches for each in portions(self.plan, whole)):
            rows = self._rows(parts(self.plan, self.columns, batch, learning=False), np.zeros((len(batch), 2)), False)
            scores = learner.scores(rows._replace(facts=np.column_stack([rows.facts, self.plan.roles.offsets(batch)])))
            yield batch, scores[:, order] if len(order) > 2 else -scores if order[:1].any() else scores
