"""The options of `talweg evaluate`."""

from argparse import ArgumentParser

from talweg.cli.options import groups
from talweg.options import ColumnOptions, ValidationOptions

PURPOSE = "measure a model on a table that has the target"
USAGE = "MODEL DATA..."


def add_options(command: ArgumentParser) -> None:
    add = command.add_argument
    add("model", metavar="MODEL", help="a file written by talweg fit or talweg stream")
    add("data", nargs="+", metavar="DATA", help=groups.DATA)
    add("--relabel", action="append", metavar="OLD=NEW", help="read label OLD as the model's NEW (repeatable)")
    add("--json", dest="as_json", action="store_true", help="print the measures as one JSON object")
    groups.add_flags(command, ValidationOptions, only=["threshold"])
    groups.add_flags(command, ColumnOptions, only=["date_format"])
    groups.add_reader(command)
