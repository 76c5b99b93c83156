"""Threads for kernels, which release the GIL."""

import atexit
import contextlib
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextvars import ContextVar
from functools import cache, partial
from queue import SimpleQueue
from typing import Any
from weakref import WeakSet

import numpy as np
from threadpoolctl import ThreadpoolController

from talweg.blocks.limits import available_cores
from talweg.compiler.forks import hold_across_forks

_default_threads: ContextVar[int | None] = ContextVar("default_threads", default=None)


@contextlib.contextmanager
def default_threads(threads: int) -> Iterator[None]:
    """Make `thread_count(-1)` give this number in the calling thread, for code that takes no `n_jobs` of its own."""
    token = _default_threads.set(threads)
    try:
        yield
    finally:
        _default_threads.reset(token)


def thread_count(n_jobs: int | None) -> int:
    """As in scikit-learn: None is one thread, -1 one per core, -2 all cores but one.

    Cores are those that the process may use, and no more than OMP_NUM_THREADS, which joblib sets in its workers.
    """
    if n_jobs is None or n_jobs > 0:
        return n_jobs or 1
    cores = available_cores()
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()  # a list is for nested levels
    if outermost.isdecimal() and int(outermost) > 0:
        cores = min(cores, int(outermost))
    return max(1, (_default_threads.get() or cores) + 1 + n_jobs)


def _outcome(call: Callable[[], Any], future: Future[Any]) -> Callable[[], None]:
    """Make the call, and return what will hand its result or its error to the future."""
    try:
        return partial(future.set_result, call())
    except BaseException as error:
        return partial(future.set_exception, error)


class Deferred(Future[Any]):
    """A call that is made in the thread that first asks for its outcome."""

    def __init__(self, call: Callable[[], Any]) -> None:
        super().__init__()
        self._call = call

    def exception(self, timeout: float | None = None) -> BaseException | None:
        if not self.done():
            _outcome(self._call, self)()
        return super().exception(timeout)

    def result(self, timeout: float | None = None) -> Any:
        self.exception()
        return super().result(timeout)


class ThreadPool:
    """A thread for each call in progress. Python's own pool refuses work once the main thread has ended."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Start with no threads, as a forked child does."""
        self.idle: list[SimpleQueue[Any]] = []
        self.unfinished: set[Future[Any]] = set()

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        call = partial(function, *arguments)
        try:
            inbox = self.idle.pop()
        except IndexError:
            inbox = SimpleQueue()
            try:
                threading.Thread(target=self._serve, args=(inbox,), name="talweg", daemon=True).start()
            except RuntimeError:  # the system has no more threads to give, or Python is about to end
                return Deferred(call)
        future: Future[Any] = Future()
        inbox.put((call, future))
        self.unfinished.add(future)
        future.add_done_callback(self.unfinished.discard)
        return future

    def drain(self) -> None:
        """Python aborts if it ends while a thread is inside Arrow."""
        wait(self.unfinished.copy())

    def _serve(self, inbox: SimpleQueue[Any]) -> None:
        while True:
            self._run(inbox, *inbox.get())

    def _run(self, inbox: SimpleQueue[Any], call: Callable[[], Any], future: Future[Any]) -> None:
        finish = _outcome(call, future)
        self.idle.append(inbox)  # first, so that the caller's next call finds this thread and starts no other
        finish()


_pool = ThreadPool()
atexit.register(_pool.drain)
_background = threading.local()


def in_background(function: Callable[..., Any], *arguments: Any, n_jobs: int | None = -1) -> Future[Any]:
    """Start the call once this thread has fewer than `n_jobs` running. With one, it is left to whoever needs it."""
    threads = thread_count(n_jobs)
    if threads == 1:
        return Deferred(partial(function, *arguments))
    running = _pool.unfinished & set(getattr(_background, "futures", ()))
    if len(running) >= threads:
        wait(running, return_when=FIRST_COMPLETED)
    future = _pool.submit(function, *arguments)
    _background.futures = WeakSet([*running, future])
    return future


def one_ahead(items: Iterator[Any]) -> Iterator[Any]:
    """The same items, none of them None, each made by another thread while the one before is in use."""
    item = next(items, None)
    while item is not None:
        coming = _pool.submit(next, items, None)
        yield item
        item = coming.result()


def mapped_ahead(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """The function of each item, in order, with the next few being worked out by other threads meanwhile."""
    coming: deque[Future[Any]] = deque()
    for item in items:
        coming.append(in_background(function, item))
        if len(coming) > thread_count(-1):
            yield coming.popleft().result()
    while coming:
        yield coming.popleft().result()


def in_parallel(function: Callable[[Any], Any], items: Sequence[Any], threads: int) -> list[Any]:
    """The function of each item, in order. The calling thread takes its share."""

    def quietly(item: Any) -> Any:
        with np.errstate(all="ignore"):  # overflow on a trial step is expected, and judged by the caller
            return function(item)

    results = []
    for start in range(0, len(items), threads):
        others = [_pool.submit(quietly, item) for item in items[start + 1 : start + threads]]
        try:
            results.append(quietly(items[start]))
            results.extend(other.result() for other in others)
        except BaseException:
            wait(_pool.unfinished.intersection(others))
            raise
    return results


def shared_out(function: Callable[[Any], Any], items: Sequence[Any], threads: int) -> list[Any]:
    """As `in_parallel`, for many items of unequal cost: each thread takes the next when it is free."""
    places = iter(range(len(items)))
    outcomes = [Deferred(partial(function, item)) for item in items]
    in_parallel(lambda _: [outcomes[i].exception() for i in places], range(min(threads, len(items))), threads)
    return [outcome.result() for outcome in outcomes]


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class BlasLimit:
    """Fits may overlap in a user's threads. The first one in sets the limit, and the last one out lifts it."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        #: A thread's identifier for each time that it has come in.
        self.holders: list[int] = []
        self.limit: Any = None

    def enter(self, thread: int) -> None:
        with self.lock:
            self.limit = self.limit or _blas().limit(limits=1)
            self.holders.append(thread)

    def leave(self, thread: int) -> None:
        with self.lock:
            self.holders.remove(thread)
            if not self.holders:
                self.limit.restore_original_limits()
                self.limit = None


_blas_limit = BlasLimit()
hold_across_forks(_blas_limit.lock)


@contextlib.contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS to one thread: blocks already fill the cores, and its sums then come in a fixed order."""
    thread = threading.get_ident()
    _blas_limit.enter(thread)
    try:
        yield
    finally:
        _blas_limit.leave(thread)


def _forget_other_threads() -> None:
    _pool.reset()
    for thread in [each for each in _blas_limit.holders if each != threading.get_ident()]:
        _blas_limit.leave(thread)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)
