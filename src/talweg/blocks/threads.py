"""Threads for kernels, which release the GIL."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController


def thread_count(n_jobs: int | None) -> int:
    """As in scikit-learn: None is one thread, -1 one per core, -2 all cores but one."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return 1 if n_jobs is None else n_jobs if n_jobs > 0 else max(1, cores + 1 + n_jobs)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool per process, since a forked child inherits none of its parent's threads."""
    return ThreadPoolExecutor(max_workers=256, thread_name_prefix="talweg")


def in_background(function: Callable[..., Any], *arguments: Any) -> Future[Any]:
    return _pool(os.getpid()).submit(function, *arguments)


def one_ahead(items: Iterator[Any]) -> Iterator[Any]:
    """The same items, none of them None, each made by another thread while the one before is in use."""
    item = next(items, None)
    while item is not None:
        coming = in_background(next, items, None)
        yield item
        item = coming.result()


def in_parallel(function: Callable[[Any], Any], items: Sequence[Any], threads: int) -> list[Any]:
    """The function of each item, in order. The calling thread takes its share."""

    def quietly(item: Any) -> Any:
        with np.errstate(all="ignore"):  # overflow on a trial step is expected, and judged by the caller
            return function(item)

    results = []
    for start in range(0, len(items), threads):
        others = [in_background(quietly, item) for item in items[start + 1 : start + threads]]
        try:
            results.append(quietly(items[start]))
        except BaseException:
            wait(others)
            raise
        results.extend(other.result() for other in others)
    return results


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


_lock = threading.Lock()
_limits: list[Any] = []


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS to one thread: blocks already fill the cores, and its sums then come in a fixed order."""
    with _lock:  # fits may overlap in a user's threads; the first one in saw the setting to go back to
        _limits.append(None if _limits else _blas().limit(limits=1))
    try:
        yield
    finally:
        with _lock:
            if limit := _limits.pop():
                limit.restore_original_limits()
