"""`talweg compare`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from talweg.cli.spelling import as_flag
from talweg.cli.study import study
from talweg.errors import InputError
from talweg.reports.compare import comparison, method_names


def run(optimizer: Sequence[str] = (), seconds: float = 2.0, **options: Any) -> int:
    if not seconds > 0:
        raise InputError(f"--seconds must be above zero, not {seconds:g}")
    return study(partial(comparison, names=method_names(optimizer), seconds=seconds, spell=as_flag), **options)
