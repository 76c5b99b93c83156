"""The options of `talweg explain`."""

from argparse import ArgumentParser

from talweg.cli.options import groups

PURPOSE = "say why a table is easy or hard for gradient descent"
USAGE = "DATA... [--target COL] [--report FILE.html]"
NOTES = """\
Each figure is given for the raw and for the standardised columns. L is the
largest curvature, and m is the least eigenvalue of the Hessian at the
optimum, leaving out directions too flat to matter. Predicted passes follow
from each method's theorem at its best tuning, without any L1 term. Past 1,000
coefficients, only the 8 largest eigenvalues are found, and m is what the
penalty guarantees."""


def add_options(command: ArgumentParser) -> None:
    groups.add_study(command)
