"""The options of `talweg stream`."""

from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction

from talweg.cli.options import groups
from talweg.cli.spelling import flag_name
from talweg.options import ColumnOptions, OnlineOptions, SolverOptions, StreamModelOptions

PURPOSE = "predict each row of a file or a pipe, then learn from it"
USAGE = "[DATA...] [--target COL] [-o MODEL]"
NOTES = """\
Without --loss, labels get logistic loss. So do numbers, if a pipe's first
target is 0, 1 or -1, or if a file's first 4 MB have two values. A row without
a target is predicted and not learned from. There is a p_LABEL column for each
class that is known when the first predictions are written: see --classes.
--log x makes log(x) and an indicator that x is zero.

With --skip-bad-lines, each bad line gets an empty row of predictions and
takes a few milliseconds, so it is for stray lines and not for filtering. If
the first line of a pipe may be bad, give --format.

A run that is cut short saves to MODEL if it resumed from it. Otherwise an
earlier MODEL is kept and the new one is NAME.unfinished.talweg, or once a
checkpoint has been saved, the earlier one is NAME.earlier.talweg. Earlier
predictions become NAME.earlier.csv. After a kill, the predictions may run
past the last checkpoint: keep as many as the model has read.

On --resume, only --delay, --skip-bad-lines and --date-format may change, and
reader options other than --na must be given again. Rows that were already
read get no prediction, and a file that has lost or changed some of them is an
error. For a second pass over a file, give it on a pipe. The first run on a
fit's model may set --optimizer, --alpha, --l1-ratio and --hash-bits, and must
give --class-weight if the fit had it. Its summary shows the changes since the
fit.

--json prints rows, learned, skipped, features, target, classes, loss, method,
progressive_loss, and progressive_accuracy or progressive_rmse and
progressive_mae."""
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
