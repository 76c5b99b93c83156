"""What `explain` and `compare` share: read a table as `fit` would, print a document, and write it as a page."""

from collections.abc import Callable

from talweg.cli.messages import clear_progress, say
from talweg.cli.output import check_output
from talweg.cli.spelling import flag_name
from talweg.cli.status import DONE
from talweg.options import FitOptions
from talweg.reports.document import Document, check_destination
from talweg.tabular.fit.preparing import PreparedTable, with_prepared_table


def study(work: Callable[[PreparedTable], Document], data: list[str], options: FitOptions) -> int:
    """Print the document that `work` makes of the files in `data`, and return the exit status."""
    report = options.validation.report
    if report is not None:
        check_destination(report)
        check_output(str(report), *data, flag=flag_name("report"))
    document = with_prepared_table(work, data, options, swept=True)
    clear_progress()
    try:
        print(document.text(), flush=True)
    finally:  # a closed standard output must not cost the page
        if report is not None:
            document.write(report)
    say("for the charts, give --report FILE.html" if report is None else f"wrote the report to {report}")
    return DONE
