"""`talweg export`."""

from collections.abc import Sequence

from talweg.cli.output import check_output
from talweg.cli.status import DONE
from talweg.errors import InputError
from talweg.loading import load_for_tables
from talweg.tabular.model.table_model import TableModel


def run(model: str, output: str, dialect: str | None = None, table: str | None = None, keep: Sequence[str] = ()) -> int:
    loaded = load_for_tables(model)
    if not isinstance(loaded, TableModel):
        raise InputError(f"{model} was saved by talweg stream, and only a model from talweg fit can be exported")
    check_output(output, model)
    known = loaded.training.columns  # a name with a comma in it is one column if training had it
    names = [name for each in keep for name in ([each] if each in known else each.split(","))]
    loaded.export(output, dialect=dialect, table=table, keep=names)
    return DONE
