"""The options of `talweg compile`."""

from argparse import ArgumentParser

PURPOSE = "compile ahead for this machine, as when a container image is built"
USAGE = "[PART...]"
#: What each part makes ready. `cli/warm_up.py` has their jobs.
PARTS = {
    "tables": "fit, predict and evaluate",
    "additive": "the same for an additive model",
    "streams": "stream and the online models",
    "arrays": "the estimators",
    "methods": "optimizers chosen by name",
    "signals": "filters and experts",
}


def add_options(command: ArgumentParser) -> None:
    add = command.add_argument
    parts = "; ".join(f"{name} for {purpose}" for name, purpose in PARTS.items())
    add("parts", nargs="*", metavar="PART", help=f"{parts} (default: all)")
    add("--threads", type=int, metavar="N", help="the most cores to use (default: all)")
