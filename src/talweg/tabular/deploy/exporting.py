"""Choosing an export by its file's name, and writing it."""

import os
from collections.abc import Sequence
from pathlib import Path

from talweg.errors import InputError, Option
from talweg.saving.atomic import check_writable, replacing
from talweg.saving.container import HEADER_START, LENGTH_BYTES
from talweg.tabular.deploy.outputs import check_exportable
from talweg.tabular.deploy.rating_table import FIRST_HEADINGS, rating_table
from talweg.tabular.deploy.scorecard import Scorecard
from talweg.tabular.deploy.sql_dialects import DIALECTS
from talweg.tabular.features.dates import Dates
from talweg.wording import listed, notes, quoted


def export(
    card: Scorecard, path: str, source: str, dialect: str | None, table: str | None, keep: Sequence[str]
) -> None:
    """Write a model that was fitted on `source`. The other parameters are those of `TableModel.export`."""
    path = os.path.expanduser(path)
    suffix = Path(path).suffix.lower()
    if suffix not in (".sql", ".onnx", ".csv"):
        raise InputError(f"the name of an export ends in .sql, .onnx or .csv, and {quoted(path)} does not")
    for name, value in (("dialect", dialect), ("table", table), ("keep", keep or None)):
        if value is not None and suffix != ".sql":
            raise InputError(Option(name), " is only for an export to SQL")
    if dialect not in (None, *DIALECTS):
        raise InputError(Option("dialect"), f" must be one of {', '.join(DIALECTS)}, not {quoted(dialect)}")
    if not isinstance(table, str | None):
        raise InputError(Option("table"), f" takes the name of a table, not {type(table).__name__}")
    check_exportable(card)
    check_writable(path)
    _check_replaceable(path, source)
    if suffix == ".sql":
        from talweg.tabular.deploy.sql import sql_text  # each of these two needs an extra

        content = sql_text(card, dialect or "sqlite", "data" if table is None else table, keep).encode()
    elif suffix == ".onnx":
        from talweg.tabular.deploy.onnx_graph import onnx_bytes

        content = onnx_bytes(card)
    else:
        content = rating_table(card)
    with replacing(path) as stream:
        stream.write(content)
    _note_spellings(card)


def _check_replaceable(path: str, source: str) -> None:
    """Data is CSV too, so the only such file that is replaced is an earlier rating table."""
    if not os.path.isfile(path):
        return
    with open(path, "rb") as file:
        start = file.read(max(len(FIRST_HEADINGS), LENGTH_BYTES + len(HEADER_START)))
    if start[LENGTH_BYTES:].startswith(HEADER_START):
        raise InputError(f"the export would overwrite {path}, which is a model")
    if os.path.isfile(source) and os.path.samefile(source, path):
        raise InputError(f"the export would overwrite {path}, which the model was fitted on")
    if start and Path(path).resolve().suffix.lower() == ".csv" and not start.startswith(FIRST_HEADINGS.encode()):
        raise InputError(f"the export would overwrite {path}, which is not a rating table. Choose another name")


def _note_spellings(card: Scorecard) -> None:
    used = {*card.encoding.names, card.target.roles.exposure, card.target.roles.offset}
    names = [each.column for each in card.spelling.columns if each.example and each.column in used]
    names += [term.name for term in card.encoding.columns if isinstance(term, Dates) and term.format]
    if names:
        notes.warning(
            "the export takes plain numbers, such as 0.05 for 5%%, and dates like 2024-01-31. "
            "Training spelled these columns otherwise: %s",
            listed(list(dict.fromkeys(names))),
        )
