"""What `explain` and `compare` share: read a table as `fit` would, print a document, and write it as a page."""

from collections.abc import Callable

from talweg.cli.messages import clear_progress, say
from talweg.cli.status import DONE
from talweg.options import FitOptions
from talweg.reports.document import Document, check_destination
from talweg.tabular.fit.preparing import PreparedTable, with_prepared_table


def study(work: Callable[[PreparedTable], Document], data: list[str], options: FitOptions) -> int:
    """Print the document that `work` makes of the files in `data`, and return the exit status."""
    report = options.validation.report
    if report is not None:
        check_destination(report)
    document = with_prepared_table(work, data, options)
    clear_progress()
    print(document.text(), flush=True)
    if report is None:
        say("for the charts, give --report FILE.html")
    else:
        document.write(report)
        say(f"wrote the report to {report}")
    return DONE
