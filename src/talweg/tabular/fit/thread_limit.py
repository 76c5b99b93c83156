"""One limit on all the threads that the fit of a table uses, Arrow's among them."""

import contextlib
import threading
from collections.abc import Iterator

import pyarrow as pa

from talweg.blocks.threads import default_threads, serial_blas
from talweg.compiler.forks import hold_across_forks


class ArrowLimit:
    """Arrow's pools belong to the whole process. While fits overlap, the lowest of their limits holds."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.limits: list[int] = []
        #: The sizes of the pools for computing and for reading, as the first of the fits found them.
        self.original = (1, 1)

    def enter(self, threads: int) -> None:
        with self.lock:
            if not self.limits:
                self.original = pa.cpu_count(), pa.io_thread_count()
            self.limits.append(threads)
            self._apply()

    def leave(self, threads: int) -> None:
        with self.lock:
            self.limits.remove(threads)
            self._apply()

    def _apply(self) -> None:
        computing, reading = (min([size, *self.limits]) for size in self.original)
        pa.set_cpu_count(computing)
        pa.set_io_thread_count(reading)


_arrow_limit = ArrowLimit()
hold_across_forks(_arrow_limit.lock)


@contextlib.contextmanager
def thread_limit(threads: int) -> Iterator[None]:
    """Keep the readers, a local cluster, Arrow and BLAS within so many threads, and restore them afterwards."""
    _arrow_limit.enter(threads)
    try:
        with default_threads(threads), serial_blas():
            yield
    finally:
        _arrow_limit.leave(threads)
