"""`talweg explain`."""

from typing import Any

from talweg.cli.study import study
from talweg.reports.explain import explanation


def run(**options: Any) -> int:
    return study(explanation, **options)
