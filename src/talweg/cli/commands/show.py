"""`talweg show`."""

from typing import Any

from talweg.cli.outcome import outcome
from talweg.cli.output import to_json
from talweg.cli.status import DONE
from talweg.errors import InputError
from talweg.loading import load
from talweg.tabular.model.table_model import TableModel


def run(model: str, as_json: bool = False, **options: Any) -> int:
    loaded: Any = load(model)
    if (as_json or options) and not isinstance(loaded, TableModel):
        raise InputError(f"{model} was not written by talweg fit, so show takes no options for it")
    if as_json:
        options.pop("full", None)
    print(to_json(outcome(loaded, **options)) if as_json else loaded.summary(**options))
    return DONE
