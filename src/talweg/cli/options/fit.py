"""The options of `talweg fit`."""

from argparse import ArgumentParser

from talweg.cli.options import groups
from talweg.options import ShapeOptions, SolverOptions, ValidationOptions

PURPOSE = "fit a model to a table"
USAGE = "DATA... [--target COL] [-o MODEL]"
NOTES = """\
Give several columns as --ignore id,name, or repeat the flag. A value that
starts with a minus sign needs an equals sign, as in --na=-999, and a single
edge needs a comma, as in --bins age:18,.

--json prints these keys, with null for what does not apply or is not finite:

  what was read  rows, skipped, features, target, classes, notes
  the objective  loss, alpha, l1_ratio, search
  the result     objective, gap, converged, status, message, method, reason,
                 passes, seconds
  the checks     holdout, split_by, threshold, training_explained
  the model      coefficients, intervals, errors, why_no_errors, dispersion"""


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
