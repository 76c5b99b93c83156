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
from typing import Any, ClassVar

from talweg.blocks.rows import RowsLost
from talweg.blocks.threads import in_parallel, serial_blas, thread_count
from talweg.errors import InputError
from talweg.extras import extra

#: Seconds to wait for a scheduler.
CONNECT_TIMEOUT = 10
#: How often in a row parts may go missing while they are being made again.
MAX_ATTEMPTS = 5
#: A cluster of our own listens on the loopback address alone. Among threads, Dask's default protocol takes no host.
PRIVATE = {
    "protocol": "tcp://",
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
}

#: A function that makes a part, and its arguments, which may be Dask's delayed objects.
PartTask = tuple[Any, ...]


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__")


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
            processes = {"n_workers": thread_count(-1), "threads_per_worker": 1} if cluster else {"processes": False}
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
                result = function(self.part, *arguments)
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
        #: What has been done to every part since it was made.
        self.history: list[tuple[Callable[..., Any], tuple[Any, ...]]] = []

    def call(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """function(part, *arguments) for every part, in order. Raises `RowsLost` unless all are in step."""
        return self._complete(self._broadcast(False, function, arguments))

    def ask(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """As `call`, for a function that needs nothing from earlier calls. Lost parts are made again."""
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
        from distributed import KilledWorker

        held = self._broadcast(True, _nothing, ())
        for i, task in enumerate(self.tasks):
            if i not in held:
                inputs = [self.client.compute(each) if is_dask(each) else each for each in task]
                self.futures[i] = self.client.submit(PartActor, (self.name, i), *inputs, actor=True, pure=False)
        for error in filter(None, (future.exception() for i, future in self.futures.items() if i not in held)):
            raise RowsLost(str(error)) if isinstance(error, KilledWorker) else error
        self._complete(self._broadcast(True, _replay, (self.history,)))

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


def _replay(part: Any, history: Sequence[tuple[Callable[..., Any], tuple[Any, ...]]]) -> None:
    for function, arguments in history:
        function(part, *arguments)
