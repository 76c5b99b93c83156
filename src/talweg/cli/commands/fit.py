"""`talweg fit`."""

import os
from typing import Any

from talweg.cli.arguments import fit_options
from talweg.cli.messages import clear_progress, say
from talweg.cli.outcome import outcome
from talweg.cli.output import check_output, to_json
from talweg.cli.status import BAD_INPUT, DONE, NOT_CONVERGED
from talweg.errors import InputError, Option
from talweg.fitting import fit_and_report


def run(data: list[str], output: str | None = None, as_json: bool = False, **flags: Any) -> int:
    options = fit_options(flags)
    if output is not None:
        check_output(output, *data)
        report = options.validation.report
        if report is not None and os.path.realpath(output) == os.path.realpath(report):
            raise InputError("-o and ", Option("report"), f" both name {output}")
    model, reported = fit_and_report(data, options)
    if output is not None:
        model.save(output)
    clear_progress()
    print(to_json(outcome(model)) if as_json else model.summary(), flush=True)
    if not model.result.converged:
        say(model.result.message)
    say("the model was not saved: give -o MODEL" if output is None else f"saved the model as {output}")
    if not model.result.converged:
        return NOT_CONVERGED
    return DONE if reported else BAD_INPUT
