"""The options of `talweg compare`."""

from argparse import ArgumentParser

from talweg.cli.options import groups

PURPOSE = "run the named methods side by side on a table"
USAGE = "DATA... [--target COL] [--report FILE.html]"
NOTES = """\
Each method runs at its automatic rate until its relative error is within
--tol. The error is measured from a certified lower bound on the optimum, so
it is never understated. Passes and seconds leave out reading, compiling and
certificates."""
#: Long enough to rank the methods, and short enough to run them all in under a minute.
DEFAULT_SECONDS = 2.0


def add_options(command: ArgumentParser) -> None:
    add = command.add_argument
    add("--optimizer", action="append", metavar="NAME,...", help="the methods to run beside auto (default: all)")
    add("--seconds", type=float, metavar="S", help=f"the most time for each (default: {DEFAULT_SECONDS:g})")
    add("--max-epochs", type=int, metavar="N", help="the most epochs for each (default: 100, or 1000 full steps)")
    groups.add_study(command)
