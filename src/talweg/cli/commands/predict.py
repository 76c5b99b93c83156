"""`talweg predict`."""

import sys
from collections.abc import Sequence
from typing import Any

from talweg.cli.messages import clear_progress
from talweg.cli.output import check_output, check_standard_output
from talweg.cli.predictions import csv_chunks, emit
from talweg.cli.status import DONE
from talweg.errors import InputError
from talweg.loading import load_for_tables
from talweg.saving.atomic import replacing
from talweg.tabular.model.contributions import Explainer
from talweg.tabular.model.fitted import FittedTable


def run(
    model: str,
    data: list[str],
    output: str | None = None,
    keep: Sequence[str] = (),
    per_exposure: bool = False,
    threshold: float | None = None,
    explain: bool = False,
    **reader: Any,
) -> int:
    loaded = load_for_tables(model)
    loaded.target.with_threshold(threshold)  # a bad one is refused before any reading
    if explain and not isinstance(loaded, FittedTable):
        raise InputError(f"--explain needs a model from talweg fit, and {model} is from talweg stream")
    explainer = Explainer(loaded) if explain and isinstance(loaded, FittedTable) else None
    table = loaded.open(data, **reader)
    tags = ["tag"] if table.sparse == "vw" else []
    chunks = csv_chunks(loaded, table, table.find_all([*tags, *keep]), per_exposure, threshold, explainer)
    if output not in (None, "-"):
        check_output(output, *data, model)
        with replacing(output) as stream:
            stream.writelines(chunks)
    else:
        check_standard_output(*data, model)
        for chunk in chunks:
            emit(sys.stdout.buffer, chunk)
    clear_progress()
    return DONE
