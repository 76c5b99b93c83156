"""Adding the groups of `talweg.options` to a command's parser."""

import argparse
from collections.abc import Collection
from typing import Any

from talweg.cli.spelling import flag_name
from talweg.io.options import ReadOptions
from talweg.maths.losses.registry import LOSSES
from talweg.options import ColumnOptions, Flag, ModelOptions, SolverOptions, flags_of, loss_flags

DATA = "files or patterns, or - for standard input: CSV, TSV, JSON Lines, Parquet, Excel, LIBSVM or Vowpal Wabbit"


def add_flags(section: Any, group: type, only: Collection[str] | None = None, without: Collection[str] = ()) -> None:
    """Add the flags of a group of options.

    Parameters
    ----------
    section : argparse.ArgumentParser or one of its argument groups
    group : type
        A group of `talweg.options`, or `ReadOptions`.
    only, without : collection of str, optional
        The names of the options to add, and of those to leave out. By default all are added.
    """
    for name, flag in flags_of(group).items():
        if name not in without and (only is None or name in only):
            text = flag.help.format(default=getattr(group, name), losses=", ".join(LOSSES))
            _add_flag(section, name, flag._replace(help=text))


def _add_flag(section: Any, name: str, flag: Flag) -> None:
    text = flag.help.replace("%", "%%")  # argparse takes a help text for a format string
    if flag.type is bool:
        section.add_argument(flag_name(name), action=argparse.BooleanOptionalAction, help=text)
    else:
        action = "append" if flag.repeats else "store"
        section.add_argument(
            flag_name(name),
            dest=name,
            action=action,
            type=flag.type,
            choices=flag.choices,
            metavar=flag.metavar,
            help=text,
        )


def add_table(command: argparse.ArgumentParser) -> None:
    """Add the files to read, and the target."""
    command.add_argument("data", nargs="+", metavar="DATA", help=DATA)
    add_flags(command, ColumnOptions, only=["target"])


def add_model(command: argparse.ArgumentParser, group: type[ModelOptions] = ModelOptions) -> None:
    """Add the loss, the parameters of every registered loss, and the rest of the objective."""
    section = command.add_argument_group("model")
    add_flags(section, group, only=["loss"])
    for name, flag in loss_flags().items():
        _add_flag(section, name, flag)
    add_flags(section, group, without=["loss"])


def add_columns(command: argparse.ArgumentParser, without: Collection[str] = ()) -> None:
    """Add the options about columns, but for the target and those in `without`."""
    add_flags(command.add_argument_group("columns"), ColumnOptions, without=["target", *without])


def add_reader(command: argparse.ArgumentParser) -> None:
    """Add the options for reading files."""
    add_flags(command.add_argument_group("reader"), ReadOptions)


def add_study(command: argparse.ArgumentParser) -> None:
    """Add the options of a command that studies a table's objective and writes no model."""
    add_table(command)
    command.add_argument("--report", metavar="FILE.html", help="write the result as a page too, with charts")
    add_model(command)
    add_flags(command.add_argument_group("solver"), SolverOptions, without=["optimizer", "max_epochs"])
    add_columns(command)
    add_reader(command)
