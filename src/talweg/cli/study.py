"""What `explain` and `compare` share: read a table as `fit` would, print a document, and write it as a page."""

from collections.abc import Callable, Sequence
from typing import Any

from talweg.cli.messages import clear_progress, say
from talweg.cli.output import DONE
from talweg.cli.specs import class_weights, references
from talweg.reports.document import Document, check_destination
from talweg.tabular.fit.preparing import Prepared, prepared_for


def study(
    work: Callable[[Prepared], Document],
    report: str | None = None,
    class_weight: Sequence[str] = (),
    reference: Sequence[str] = (),
    **options: Any,
) -> int:
    if report is not None:
        check_destination(report)
    document = prepared_for(work, class_weight=class_weights(class_weight), reference=references(reference), **options)
    clear_progress()
    print(document.text(), flush=True)
    if report is not None:
        document.write(report)
    say("for the charts, give --report FILE.html" if report is None else f"wrote the report to {report}")
    return DONE
