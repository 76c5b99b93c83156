"""`talweg compare`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from talweg.cli.arguments import fit_options
from talweg.cli.options.compare import DEFAULT_SECONDS
from talweg.cli.spelling import as_flag
from talweg.cli.study import study
from talweg.errors import InputError, Option
from talweg.reports.compare import comparison, method_names


def run(data: list[str], optimizer: Sequence[str] = (), seconds: float = DEFAULT_SECONDS, **flags: Any) -> int:
    if not seconds > 0:
        raise InputError(Option("seconds"), f" must be above zero, not {seconds:g}")
    work = partial(comparison, names=method_names(optimizer), seconds=seconds, spell=as_flag)
    return study(work, data, fit_options(flags))
