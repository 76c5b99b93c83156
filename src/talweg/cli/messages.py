"""Standard error: notes, and progress once work has gone on for a while."""

import contextlib
import logging
import shutil
import sys
import time
from collections.abc import Iterator

from talweg.cli.spelling import record_text
from talweg.wording import printable

#: Seconds before the first report of progress and between later ones, on a terminal and in a log.
TERMINAL_PACE = (0.5, 0.1)
LOG_PACE = (3.0, 5.0)
#: A carriage return, and the ANSI code that erases the rest of the line.
CLEAR_LINE = "\r\x1b[K"


def say(message: str, *details: str) -> None:
    """Write one line to standard error, in place of any line of progress, and then a line for each detail."""
    clear_progress()
    _write(f"talweg: {printable(message)}\n" + "".join(f"  {printable(each)}\n" for each in details))


def clear_progress() -> None:
    """Erase the line of progress, if standard error is a terminal."""
    if sys.stderr.isatty():
        _write(CLEAR_LINE)


def _write(text: str) -> None:
    with contextlib.suppress(OSError):  # a message that nobody can read is no reason to lose the work
        print(text, end="", file=sys.stderr, flush=True)


class StderrHandler(logging.Handler):
    """Shows the library's log records. On a terminal, progress is one line that is rewritten."""

    def __init__(self) -> None:
        super().__init__()
        self.live = sys.stderr.isatty()
        delay, self.interval = TERMINAL_PACE if self.live else LOG_PACE
        self.due = time.monotonic() + delay
        self.compiling = False

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == "talweg.compiler":
            if not self.compiling:
                say("compiling for this machine; later runs reuse the result")
            self.compiling = True
        elif record.name != "talweg.progress":
            say(f"note: {record_text(record)}")
        elif time.monotonic() >= self.due:
            self.due = time.monotonic() + self.interval
            if self.live:
                line = printable(record_text(record))[: shutil.get_terminal_size().columns - 1]
                _write(CLEAR_LINE + line)
            else:
                say(record_text(record))


@contextlib.contextmanager
def reporting() -> Iterator[None]:
    """Show the library's notes and progress on standard error, for as long as the context lasts."""
    logger = logging.getLogger("talweg")
    handler = StderrHandler()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
