"""The options of `talweg stream`."""

import argparse
from typing import Any

from talweg.cli.options import groups

PURPOSE = "predict each row of a file or a pipe, then learn from it"
USAGE = "[DATA...] [--target COL] [-o MODEL]"
#: The options of `fit` that make no sense here, and why.
REFUSED = {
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


def add_options(command: Any) -> None:
    add = command.add_argument
    add("data", nargs="*", default=["-"], metavar="DATA", help=f"{groups.DATA} (default: -)")
    add("--target", metavar="COL", help="the column to predict (LIBSVM and Vowpal Wabbit have their own)")
    add("-o", "--output", metavar="MODEL", help="where to save the model: at the end, on an error and on a signal")
    add("--resume", metavar="MODEL", help="go on from this model, with its options")
    add("--checkpoint-every", type=int, metavar="N", help="also save after every N rows")
    add("--predictions", metavar="FILE", help="write each row's prediction as CSV, or with - to standard output")
    add("--keep", action="append", metavar="COL,...", help="copy these columns to the predictions")
    add("--delay", type=int, metavar="N", help="learn from each row only once N more have been predicted")
    add("--classes", metavar="A,B,...", help="labels that are known beforehand")
    add("--optimizer", metavar="NAME", help="auto (the default, a mix), adagrad, adam, sgd or averaged-sgd")
    add("--json", dest="as_json", action="store_true", help="print the result as one JSON object")
    groups.add_model(command)
    groups.add_columns(command)
    groups.add_reader(command)
    actions = {action.dest: action for action in command._actions}
    actions["alpha"].help = "strength of the penalty (default: 0)"
    actions["class_weight"].help = "LABEL=WEIGHT (repeatable)"
    for name in REFUSED:
        (actions.get(name) or add(f"--{name.replace('_', '-')}")).help = argparse.SUPPRESS
