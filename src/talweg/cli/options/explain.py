"""The options of `talweg explain`."""

from argparse import ArgumentParser

from talweg.cli.options import groups

PURPOSE = "say why a table is easy or hard for gradient descent"
USAGE = "DATA... [--target COL] [--report FILE.html]"


def add_options(command: ArgumentParser) -> None:
    groups.add_study(command)
