"""The options of `talweg fit`."""

from argparse import ArgumentParser

from talweg.cli.options import groups
from talweg.options import ShapeOptions, SolverOptions, ValidationOptions

PURPOSE = "fit a model to a table"
USAGE = "DATA... [--target COL] [-o MODEL]"


def add_options(command: ArgumentParser) -> None:
    groups.add_table(command)
    add = command.add_argument
    add("-o", "--output", metavar="MODEL", help="where to save the model")
    add("--json", dest="as_json", action="store_true", help="print the result as one JSON object")
    groups.add_flags(command.add_argument_group("kind of model"), ShapeOptions)
    groups.add_flags(command.add_argument_group("checking the model"), ValidationOptions)
    groups.add_model(command)
    groups.add_flags(command.add_argument_group("solver"), SolverOptions)
    groups.add_columns(command)
    groups.add_reader(command)
