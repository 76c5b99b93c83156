"""`talweg fit`."""

import os
import warnings
from collections.abc import Sequence
from typing import Any

from talweg.cli.messages import clear_progress, say
from talweg.cli.outcome import outcome
from talweg.cli.output import DONE, NOT_CONVERGED, check_output, to_json
from talweg.cli.specs import class_weights, references
from talweg.errors import ConvergenceWarning, InputError
from talweg.tables import fitting


def run(
    data: list[str],
    output: str | None = None,
    as_json: bool = False,
    class_weight: Sequence[str] = (),
    reference: Sequence[str] = (),
    **options: Any,
) -> int:
    if output is not None:
        check_output(output, *data)
        if os.path.realpath(output) == os.path.realpath(options.get("report", "")):
            raise InputError(f"-o and --report both name {output}")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = fitting.fit(data, class_weight=class_weights(class_weight), reference=references(reference), **options)
    if output is not None:
        model.save(output)
    clear_progress()
    print(to_json(outcome(model)) if as_json else model.summary(), flush=True)
    if not model.result.converged:
        say(model.result.message)
    say("the model was not saved: give -o MODEL" if output is None else f"saved the model as {output}")
    return DONE if model.result.converged else NOT_CONVERGED
