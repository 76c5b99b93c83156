"""The options of `talweg fit`."""

from typing import Any

from talweg.cli.options import groups

PURPOSE = "fit a model to a table"
USAGE = "DATA... [--target COL] [-o MODEL]"


def add_options(command: Any) -> None:
    groups.add_table(command)
    add = command.add_argument
    add("-o", "--output", metavar="MODEL", help="where to save the model")
    add("--json", dest="as_json", action="store_true", help="print the result as one JSON object")
    add = command.add_argument_group("checking the model").add_argument
    add("--report", metavar="FILE.html", help="write a page that says whether to trust the model")
    add("--holdout", type=float, metavar="FRACTION", help="fit without this share of the rows, and test on them")
    add(
        "--errors",
        choices=["model", "robust", "none"],
        help="standard errors (default: model-based, if they are cheap or alpha is 0)",
    )
    groups.add_model(command)
    groups.add_solver(command)
    groups.add_columns(command)
    groups.add_reader(command)
