"""`talweg explain`."""

from typing import Any

from talweg.cli.arguments import fit_options
from talweg.cli.study import study
from talweg.reports.explain import explanation


def run(data: list[str], **flags: Any) -> int:
    return study(explanation, data, fit_options(flags))
