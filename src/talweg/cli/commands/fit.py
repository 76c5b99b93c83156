"""`talweg fit`."""

from typing import Any

from talweg.cli.arguments import fit_options
from talweg.cli.earlier import EarlierFiles, name_for_unfinished
from talweg.cli.messages import clear_progress, say
from talweg.cli.outcome import outcome
from talweg.cli.output import check_output, same_file, to_json
from talweg.cli.spelling import flag_name
from talweg.cli.status import BAD_INPUT, DONE, NOT_CONVERGED
from talweg.errors import InputError, Option
from talweg.fitting import fit_and_report
from talweg.options import FitOptions
from talweg.reports.document import check_destination
from talweg.tabular.model.table_model import TableModel

#: A fit that ends so may be barely started. One that ran out of epochs or stalled has done what it could.
UNFINISHED = ("interrupted", "diverged")


def run(data: list[str], output: str | None = None, as_json: bool = False, **flags: Any) -> int:
    options = fit_options(flags)
    report = options.validation.report
    if report is not None:
        check_destination(report)
        check_output(str(report), *data, flag=flag_name("report"))
    if output is not None:
        check_output(output, *data)
        if report is not None and same_file(output, str(report)):
            raise InputError("-o and ", Option("report"), f" both name {output}")
    model, reported = _fit_keeping_report(data, options)
    if output is not None:
        if model.result.status in UNFINISHED:
            output = name_for_unfinished(output)
        model.save(output)
    clear_progress()
    print(to_json(outcome(model)) if as_json else model.summary(), flush=True)
    if not model.result.converged:
        say(model.result.message)
    say("the model was not saved: give -o MODEL" if output is None else f"saved the model as {output}")
    if not model.result.converged:
        return NOT_CONVERGED
    return DONE if reported else BAD_INPUT


def _fit_keeping_report(data: list[str], options: FitOptions) -> tuple[TableModel, bool]:
    """The page about a fit that diverged is worth reading, but the earlier page describes the model that survives."""
    if options.validation.report is None:
        return fit_and_report(data, options)
    report, earlier = str(options.validation.report), EarlierFiles()
    earlier.copy(report)
    replaced_by_unfinished = False
    with earlier.reported():
        try:
            model, reported = fit_and_report(data, options)
            replaced_by_unfinished = reported and model.result.status in UNFINISHED
        finally:
            if not replaced_by_unfinished:
                earlier.discard(report)
    return model, reported
