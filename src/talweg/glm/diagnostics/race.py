"""Methods side by side on the same rows, each timed until it is near a known optimum or out of time."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from talweg.blocks.rows import Block, Rows
from talweg.compiler.clock import working_time
from talweg.glm.certificate.monitor import Monitor
from talweg.glm.oracle import Oracle
from talweg.glm.problem import problem_of
from talweg.glm.result import Progress
from talweg.glm.settings import Settings
from talweg.glm.solvers.choice import solve
from talweg.maths.losses.base import Loss

#: A first run on so many rows compiles a method's kernels, so that the clock does not count that.
WARM_UP_ROWS = 64
#: The clock is read after this many updates of a coefficient at most, which take a fraction of a second.
RUN_WORK = 2**28


class TimedRun(NamedTuple):
    trace: list[Progress]
    #: "reached", "out of time", or the status that the method ended with.
    ending: str


class Ended(Exception):
    def __init__(self, ending: str) -> None:
        self.ending = ending


def race(rows: Callable[[], Rows], loss: Loss, settings: Settings, finish: float, seconds: float) -> TimedRun:
    """One method's way down to an objective of `finish`. Nothing is proved, so no work goes on a certificate."""

    def observe(now: Progress) -> None:
        if now.objective <= finish:
            raise Ended("reached")

    if settings.optimizer != "auto":
        warm_up = problem_of(rows().sample(WARM_UP_ROWS, 0), loss, settings)
        solve(Monitor(Oracle(warm_up), 0.0), replace(settings, max_epochs=1), None)
    timed = TimedRows(rows())
    monitor = Monitor(Oracle(problem_of(cast(Rows, timed), loss, settings)), 0.0, observe)
    timed.deadline = monitor.began + seconds
    try:
        ending: str = solve(monitor, settings, None).status
    except Ended as end:
        ending = end.ending
    if ending == "interrupted":
        raise KeyboardInterrupt
    return TimedRun(monitor.trace, ending)


class TimedRows:
    """`Rows` that end a run once its time is up, even in the middle of an epoch."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self.deadline = rows, math.inf

    def __getattr__(self, name: str) -> Any:
        self._check()
        return getattr(self.rows, name)

    def sweep(self, seed: tuple[int, ...] | None, batch: int = 1) -> Iterator[tuple[Block, np.ndarray]]:
        """In short runs, since some rules touch every coefficient for each row."""
        length = batch * max(1, RUN_WORK // self.rows.columns // batch)
        for block, order in self.rows.sweep(seed, batch):
            for start in range(0, len(order), length):
                self._check()
                yield block, order[start : start + length]

    def _check(self) -> None:
        if working_time() > self.deadline:
            raise Ended("out of time")
