"""A module of options for each command. One that is not given is left to the library's default.

They import nothing heavy, so that --help is quick.
"""

import argparse
from importlib import import_module

from talweg.version import __version__

COMMANDS = ("compare", "compile", "evaluate", "explain", "export", "fit", "predict", "show", "stream")
EXAMPLES = """\
examples:
  talweg fit penguins.csv --target species -o penguins.talweg
  talweg predict penguins.talweg new.csv -o predictions.csv
  talweg evaluate penguins.talweg test.csv

exit status:
  0    done
  2    bad input, or a file that cannot be read or written
  3    not converged, or the solver was stopped (the model is still written)
  130  Ctrl-C at any other time (143 for SIGTERM)
  141  standard output was closed"""


def parser() -> argparse.ArgumentParser:
    """The parser for all commands. Its result holds `command`, and only those options that were given."""
    top = argparse.ArgumentParser(
        prog="talweg",
        description="Fit linear and additive models to a certified optimum, with nothing to tune.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    top.add_argument("--version", action="version", version=f"talweg {__version__}")
    parsers = top.add_subparsers(dest="command", required=True, title="commands", metavar="COMMAND")
    for name in COMMANDS:
        options = import_module(f"{__name__}.{name}")
        command = parsers.add_parser(
            name,
            help=options.PURPOSE,
            description=f"{options.PURPOSE[0].upper()}{options.PURPOSE[1:]}.",
            prog=f"talweg {name}",
            usage=f"%(prog)s {options.USAGE} [options]",
            epilog=getattr(options, "NOTES", None),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,  # or a new option could break a script that abbreviates an old one
        )
        options.add_options(command)
    return top
