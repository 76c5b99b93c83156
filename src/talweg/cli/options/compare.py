"""The options of `talweg compare`."""

from typing import Any

from talweg.cli.options import groups

PURPOSE = "run the named methods side by side on a table"
USAGE = "DATA... [--target COL] [--report FILE.html]"


def add_options(command: Any) -> None:
    add = command.add_argument
    add("--optimizer", action="append", metavar="NAME,...", help="the methods to run beside auto (default: all)")
    add("--seconds", type=float, metavar="S", help="the most time for each (default: 2)")
    add("--max-epochs", type=int, metavar="N", help="the most epochs for each (default: 100, or 1000 full steps)")
    groups.add_study(command)
