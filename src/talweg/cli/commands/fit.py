"""`talweg fit`."""

import os
from collections.abc import Sequence
from typing import Any

from talweg.cli import BAD_INPUT
from talweg.cli.messages import clear_progress, say
from talweg.cli.outcome import outcome
from talweg.cli.output import DONE, NOT_CONVERGED, check_output, to_json
from talweg.cli.specs import class_weights, references
from talweg.errors import InputError
from talweg.fitting import fit_and_report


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
    model, reported = fit_and_report(
        data, class_weight=class_weights(class_weight), reference=references(reference), **options
    )
    if output is not None:
        model.save(output)
    clear_progress()
    print(to_json(outcome(model)) if as_json else model.summary(), flush=True)
    if not model.result.converged:
        say(model.result.message)
    say("the model was not saved: give -o MODEL" if output is None else f"saved the model as {output}")
    return NOT_CONVERGED if not model.result.converged else DONE if reported else BAD_INPUT
