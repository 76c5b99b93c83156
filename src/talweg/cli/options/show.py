"""The options of `talweg show`."""

from argparse import ArgumentParser

PURPOSE = "describe a saved model, with its coefficients and their standard errors"
USAGE = "MODEL"


def add_options(command: ArgumentParser) -> None:
    add = command.add_argument
    add("model", metavar="MODEL", help="a file written by talweg")
    add("--full", action="store_true", help="list every coefficient, in the table's order")
    add("--errors", choices=["model", "robust"], help="the kind of standard error (default: that of the fit)")
    add("--level", type=float, metavar="L", help="of the confidence intervals (default: 0.95)")
    add("--against", metavar="LABEL", help="with three or more classes, measure the others against this one")
    add("--json", dest="as_json", action="store_true", help="print the model as one JSON object")
