"""The options of `talweg stream`."""

from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction

from talweg.cli.options import groups
from talweg.cli.spelling import flag_name
from talweg.options import ColumnOptions, OnlineOptions, SolverOptions, StreamModelOptions

PURPOSE = "predict each row of a file or a pipe, then learn from it"
USAGE = "[DATA...] [--target COL] [-o MODEL]"
#: The options of `fit` that make no sense here, and why. They are parsed, so that the error can give the reason.
BATCH_ONLY = {
    "bins": "quantiles need all the rows first",
    "reference": "every category has a feature of its own",
    "max_categories": "categories are always hashed: see --hash-bits",
    "tol": "there is no optimum to prove",
    "max_epochs": "each row is learned from once",
    "seed": "nothing is random",
    "memory": "no rows are kept",
    "cluster": "rows are learned from one at a time",
    "holdout": "every row is predicted before it is learned from",
}


def add_options(command: ArgumentParser) -> None:
    add = command.add_argument
    add("data", nargs="*", default=["-"], metavar="DATA", help=f"{groups.DATA} (default: -)")
    groups.add_flags(command, ColumnOptions, only=["target"])
    add("-o", "--output", metavar="MODEL", help="where to save the model: at the end, on an error and on a signal")
    add("--resume", metavar="MODEL", help="go on from this model of a stream or a fit, with its options")
    add("--checkpoint-every", type=int, metavar="N", help="also save after every N rows")
    add("--predictions", metavar="FILE", help="write each row's prediction as CSV, or with - to standard output")
    add("--keep", action="append", metavar="COL,...", help="copy these columns to the predictions")
    add("--skip-bad-lines", action=BooleanOptionalAction, help="count the lines that cannot be used, and go on")
    groups.add_flags(command, OnlineOptions)
    groups.add_flags(command, SolverOptions, only=["n_jobs"])
    add("--json", dest="as_json", action="store_true", help="print the result as one JSON object")
    groups.add_model(command, StreamModelOptions)
    groups.add_columns(command, without=BATCH_ONLY)
    groups.add_reader(command)
    for name in BATCH_ONLY:
        add(flag_name(name), help=SUPPRESS)
