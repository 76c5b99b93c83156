"""The options of `talweg predict`."""

from argparse import ArgumentParser

from talweg.cli.options import groups
from talweg.options import ColumnOptions, ValidationOptions

PURPOSE = "write a model's predictions for a table, as CSV"
USAGE = "MODEL DATA... [-o FILE]"
NOTES = """\
The columns are prediction, then p_LABEL for each class under logistic loss,
effect_TERM with --explain, tag for Vowpal Wabbit text, and the kept columns.
Text that a spreadsheet would run as a formula is written behind an
apostrophe. The data need not fit in memory."""


def add_options(command: ArgumentParser) -> None:
    add = command.add_argument
    add("model", metavar="MODEL", help="a file written by talweg fit or talweg stream")
    add("data", nargs="+", metavar="DATA", help=groups.DATA)
    add("-o", "--output", metavar="FILE", help="where to write (default: standard output)")
    add("--keep", action="append", metavar="COL,...", help="copy these columns to the output")
    add("--explain", action="store_true", help="add each term's contribution to the score")
    add("--per-exposure", action="store_true", help="predict the rate, not rate times exposure")
    groups.add_flags(command, ValidationOptions, only=["threshold"])
    groups.add_flags(command, ColumnOptions, only=["date_format"])
    groups.add_reader(command)
