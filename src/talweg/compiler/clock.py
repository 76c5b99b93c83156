"""The clock by which fits are timed. It stands still while a kernel is compiled or loaded."""

import contextlib
import time
from collections.abc import Iterator

#: The seconds left out, and the reading at which the clock stands, if it does. Replaced whole, for other threads.
_state: tuple[float, float | None] = (0.0, None)


def working_time() -> float:
    """Seconds, like `time.perf_counter`, less those that this process has spent on getting machine code."""
    left_out, standing = _state
    return time.perf_counter() - left_out if standing is None else standing


@contextlib.contextmanager
def stopped() -> Iterator[None]:
    """Stop the clock. The caller holds the compiler's lock."""
    global _state
    reading = working_time()
    _state = (0.0, reading)
    try:
        yield
    finally:
        _state = (time.perf_counter() - reading, None)
