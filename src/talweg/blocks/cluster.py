"""Parts of the data that stay in the processes of Dask workers, and calls that go to all of them.

Dask places each part, keeps it alive as an actor, and knows how to make it again. Calls bypass the task graph,
because they change the parts' state. Each call has a number, and a part answers only the call that follows the
last one it finished. So a part that was lost, remade or passed over is noticed, and never answers from stale state.
"""

import contextlib
import logging
import secrets
import signal
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, TypeVar

from talweg.blocks.dask_chunks import is_dask as is_dask
from talweg.blocks.rows import RowsLost
from talweg.blocks.threads import in_parallel, serial_blas, thread_count
from talweg.errors import InputError
from talweg.extras import extra
from talweg.wording import notes

#: Seconds to wait for a scheduler.
CONNECT_TIMEOUT = 10
#: How often in a row parts may go missing while they are being made again.
MAX_ATTEMPTS = 5
#: How often all the rows may be computed, where they come out differently each time.
MAX_DRAWS = 3
#: A cluster of our own listens on the loopback address alone. Among threads, Dask's default protocol takes no host.
PRIVATE = {
    "protocol": "tcp://",
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
}

#: A function that makes a part, and its arguments. Any that is a delayed object must give a value with a `digest`.
PartTask = tuple[Any, ...]
T = TypeVar("T")


class RowsChanged(ConnectionError):
    """Lost rows were computed again and came out as others, so all that was learned of the rows is void."""


def again_if_rows_change(work: Callable[[], T]) -> T:
    """Do some work on a cluster's rows, which learns all that it needs of them for itself."""
    for _ in range(MAX_DRAWS - 1):
        try:
            return work()
        except RowsChanged as error:
            notes.warning("%s; computing all the rows again, and starting over", error)
    return work()


@contextlib.contextmanager
def connected(cluster: Any) -> Iterator[Any]:
    """A client for a scheduler's address, "local", a cluster or a client. None is the current client, or threads."""
    distributed = extra("dask", "distributed")
    if cluster is None:
        with contextlib.suppress(ValueError):
            cluster = distributed.get_client()
    local = cluster == "local"
    with contextlib.ExitStack() as stack:
        if cluster is None or local:
            workers, threads = (thread_count(-1), 1) if local else (1, thread_count(-1))
            processes = {"n_workers": workers, "threads_per_worker": threads, "processes": local}
            cluster = stack.enter_context(
                distributed.LocalCluster(**processes, **PRIVATE, silence_logs=logging.CRITICAL)
            )
        if not isinstance(cluster, distributed.Client):
            try:
                with contextlib.suppress(NotImplementedError):  # not every kind of address has a port
                    if isinstance(cluster, str):  # a client takes long to give up on a malformed one
                        distributed.comm.get_address_host_port(cluster)
                cluster = stack.enter_context(
                    distributed.Client(cluster, timeout=CONNECT_TIMEOUT, set_as_default=False)
                )
            except (OSError, ValueError, TypeError) as error:
                raise InputError(
                    f"cannot reach a Dask scheduler at {cluster!r} ({error}). Give tcp://HOST:PORT, or local"
                ) from None
        if local:
            cluster.run(_end_on_interrupt)
        yield cluster


def _end_on_interrupt() -> None:
    """A terminal sends Ctrl-C to the workers too. They have nothing to save, and need print no traceback."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


class PartActor:
    """One part, on its worker."""

    instances: ClassVar["weakref.WeakValueDictionary[tuple[str, int], PartActor]"] = weakref.WeakValueDictionary()

    def __init__(self, key: tuple[str, int], make: Callable[..., Any], *arguments: Any) -> None:
        self.part = make(*arguments)
        #: It tells whether a part that was made again has the same rows.
        self.digest = sum(getattr(each, "digest", 0) for each in arguments)
        #: The number of the last call that it finished.
        self.call: int | None = None
        self.lock = threading.Lock()
        self.instances[key] = self

    def answer(self, call: int, restart: bool, function: Callable[..., Any], arguments: Any) -> list[Any]:
        """The result or the error, in a list that is empty if this part is out of step."""
        with self.lock:
            if not restart and self.call != call - 1:
                return []
            self.call = None
            try:
                result = self.digest if function is _digest else function(self.part, *arguments)
            except Exception as error:
                return [error]
            self.call = call
            return [result]


async def _answers(fit: str, count: int, *request: Any, dask_worker: Any) -> dict[int, Any]:
    held = {i: actor for i in range(count) if (actor := PartActor.instances.get((fit, i)))}

    def work() -> dict[int, Any]:
        with serial_blas():
            found = in_parallel(lambda each: each.answer(*request), list(held.values()), dask_worker.state.nthreads)
        return {i: answer[0] for i, answer in zip(held, found, strict=True) if answer}

    import asyncio  # slow to load, and only a worker needs it

    return await asyncio.to_thread(work)


class Cluster:
    def __init__(self, client: Any, tasks: Sequence[PartTask]) -> None:
        self.client, self.tasks = client, tasks
        self.name = secrets.token_hex(8)
        self.calls = 0
        self.futures: dict[int, Any] = {}
        self.digests: list[int] | None = None
        #: What has been done to every part since it was made.
        self.history: list[tuple[Callable[..., Any], tuple[Any, ...]]] = []

    def call(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """function(part, *arguments) for every part, in order. Raises `RowsLost` unless all are in step."""
        return self._complete(self._broadcast(False, function, arguments))

    def ask(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """As `call`, for a function that needs nothing from earlier calls. Lost parts are made again.

        If they come out with other rows, it raises `RowsChanged`, and is then as new.
        """
        for _ in range(MAX_ATTEMPTS):
            with contextlib.suppress(RowsLost):
                self._restore()
                return self.call(function, *arguments)
        raise RowsLost(
            f"the cluster lost workers {MAX_ATTEMPTS} times in a row. If they ran out of memory, lower the memory limit"
        )

    def prepare(self, function: Callable[..., Any], *arguments: Any) -> None:
        """Have every part undergo this, and any that is made again. Doing it twice must do no harm."""
        self.history.append((function, arguments))
        self.ask(_nothing)

    def close(self) -> None:
        """The workers let go of their parts."""
        for future in self.futures.values():
            future.release()
        self.futures.clear()

    def _restore(self) -> None:
        held = self._broadcast(True, _nothing, ())
        if lost := [i for i in range(len(self.tasks)) if i not in held]:
            self._make(lost)
        digests = self._complete(self._broadcast(True, _digest, ())) if lost or not self.digests else self.digests
        if digests != (self.digests or digests):
            self._abandon()
            self.digests, self.history = None, []
            raise RowsChanged("a worker was lost, and its rows came out differently when they were computed again")
        self.digests = digests
        self._complete(self._broadcast(True, _replay, (self.history,)))

    def _make(self, numbers: list[int]) -> None:
        """All their inputs go to Dask in one graph, so that a task which several of them need runs once."""
        from distributed import KilledWorker

        lazy = [each for i in numbers for each in self.tasks[i] if is_dask(each)]
        workers = set(self.client.nthreads())
        computed = iter(self.client.compute(lazy) if lazy else ())
        for i in numbers:
            inputs = [next(computed) if is_dask(each) else each for each in self.tasks[i]]
            self.futures[i] = self.client.submit(PartActor, (self.name, i), *inputs, actor=True, pure=False)
        del computed, inputs  # or the workers would keep them beside the parts
        errors = [error for i in numbers if (error := self.futures[i].exception())]
        if lazy and not workers <= set(self.client.nthreads()):
            # Dask has made up for the loss by itself, and may have paired an old slice of a chunk with a new one.
            self._abandon()
            raise RowsLost("the cluster lost a worker while it computed the rows")
        for error in errors:
            raise RowsLost(str(error)) if isinstance(error, KilledWorker) else error

    def _abandon(self) -> None:
        """Under a new name, no part that is still on a worker can answer."""
        self.close()
        self.name = secrets.token_hex(8)

    def _broadcast(self, restart: bool, function: Callable[..., Any], arguments: Any) -> dict[int, Any]:
        self.calls += 1
        request = self.name, len(self.tasks), self.calls, restart, function, arguments
        answers: dict[int, Any] = {}
        for reply in self.client.run(_answers, *request, on_error="return").values():
            if isinstance(reply, dict):
                answers |= reply
            elif not isinstance(reply, OSError):  # a worker that has gone shows in the parts that do not answer
                raise reply
        return answers

    def _complete(self, answers: dict[int, Any]) -> list[Any]:
        results = [answers[i] for i in sorted(answers)]
        for result in results:
            if isinstance(result, Exception):
                raise result
        if len(results) < len(self.tasks):
            raise RowsLost(f"the cluster lost {len(self.tasks) - len(results)} of {len(self.tasks)} parts")
        return results


def _nothing(part: Any) -> None:
    pass


def _digest(part: Any) -> None:
    """A call that the part's actor answers."""


def _replay(part: Any, history: Sequence[tuple[Callable[..., Any], tuple[Any, ...]]]) -> None:
    for function, arguments in history:
        function(part, *arguments)
