"""Options that several commands share."""

import argparse
from typing import Any

DATA = "files or patterns, or - for standard input: CSV, TSV, JSON Lines, Parquet, LIBSVM or Vowpal Wabbit"


def number_or_auto(text: str) -> float | str:
    return text if text == "auto" else float(text)


def add_table(command: Any) -> None:
    add = command.add_argument
    add("data", nargs="+", metavar="DATA", help=DATA)
    add("--target", metavar="COL", help="the column to predict (LIBSVM and Vowpal Wabbit have their own)")


def add_model(command: Any) -> None:
    add = command.add_argument_group("model").add_argument
    add(
        "--loss",
        metavar="NAME",
        help="logistic, hinge, squared_hinge, squared, huber, quantile, poisson, gamma or tweedie "
        "(default: logistic for labels or two values, else squared)",
    )
    add("--power", type=float, metavar="P", help="of tweedie loss, from 1 to 2 (default: 1.5)")
    add("--quantile", type=float, metavar="Q", help="of quantile loss (default: 0.5, the median)")
    add("--delta", type=float, metavar="D", help="of huber loss, in standard deviations (default: 1)")
    add(
        "--alpha",
        type=number_or_auto,
        metavar="A",
        help="strength of the penalty, 0 for none, or auto to choose it on held-out rows (default: 1e-4)",
    )
    add("--l1-ratio", type=float, metavar="R", help="the penalty's share of L1, from 0 to 1 (default: 0)")
    add("--class-weight", action="append", metavar="SPEC", help="balanced, or LABEL=WEIGHT (repeatable)")


def add_solver(command: Any) -> None:
    add = command.add_argument_group("solver").add_argument
    add("--optimizer", metavar="NAME", help="auto (the default), or a method such as newton, heavy-ball, saga or adam")
    add("--tol", type=float, metavar="T", help="relative gap to prove (default: 1e-6; hinge, quantile: 1e-4)")
    add("--max-epochs", type=int, metavar="N", help="stop after this many epochs")
    _add_resources(add)


def add_study(command: Any) -> None:
    """For commands that study a table's objective and write no model."""
    add_table(command)
    command.add_argument("--report", metavar="FILE.html", help="write the result as a page too, with charts")
    add_model(command)
    add = command.add_argument_group("solver").add_argument
    add("--tol", type=float, metavar="T", help="the relative error to aim for (default: 1e-6; hinge, quantile: 1e-4)")
    _add_resources(add)
    add_columns(command)
    add_reader(command)


def _add_resources(add: Any) -> None:
    add("--seed", type=int, metavar="N", help="for sampling and shuffling (default: 0)")
    add("--memory", metavar="SIZE", help="keep rows on disk past this, such as 512MB (default: half of all)")
    add("--cluster", metavar="ADDRESS", help="a Dask scheduler whose workers read the files, or local")


def add_columns(command: Any) -> None:
    add = command.add_argument_group("columns").add_argument
    add("--weight", metavar="COL", help="how much each row counts")
    add("--exposure", metavar="COL", help="fit target/exposure, weighted by exposure (log-link losses)")
    add("--offset", metavar="COL", help="a known part of each row's score")
    add("--ignore", action="append", metavar="COL,...", help="leave these out")
    add("--categorical", action="append", metavar="COL,...", help="read these as categories, even if numbers")
    add("--text", action="append", metavar="COL,...", help="read these as words and pairs of words")
    add("--log", action="append", metavar="COL,...", help="use their logarithms")
    add("--bins", action="append", metavar="COL[:N],...", help="cut these at their quantiles (default: 10 bins)")
    add("--interact", action="append", metavar="A:B", help="add the products of two columns or namespaces")
    add("--date-format", metavar="LAYOUT", help="of dates that are not like 2024-01-31, such as %%d/%%m/%%Y")
    add("--max-categories", type=int, metavar="N", help="hash a column that has more (default: 10000)")
    add("--hash-bits", type=int, metavar="B", help="hash to 2^B places, with B up to 32 (default: 20)")
    add("--reference", action="append", metavar="COL=LEVEL", help="the category to measure others against")


def add_reader(command: Any) -> None:
    add = command.add_argument_group("reader").add_argument
    add("--format", metavar="NAME", help="csv, tsv, jsonl, parquet, libsvm or vw (default: from name and content)")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row names the columns")
    add("--names", metavar="A,B,...", help="names for all the columns (default with no header: c1,c2,...)")
    add("--sep", metavar="CHAR", help="the separator, or space (default: whichever of tab ; , | fits)")
    add("--quote", metavar="CHAR", help='the quote character, or none (default: ")')
    add("--decimal", metavar="CHAR", help="the decimal mark, . or , (default: .)")
    add("--skip", type=int, metavar="N", help="lines to pass over at the top")
    add("--na", action="append", metavar="TEXT", help="another mark of a missing cell (repeatable)")
    add("--encoding", metavar="NAME", help="such as cp1252 or utf-16 (default: utf-8)")
