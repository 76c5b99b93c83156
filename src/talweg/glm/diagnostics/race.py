"""Methods side by side on the same rows, each timed until it is near a known optimum or out of time."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from talweg.blocks.rows import Block, Rows
from talweg.glm.certificate.monitor import Monitor
from talweg.glm.fit import problem_of
from talweg.glm.result import Progress
from talweg.glm.settings import Settings
from talweg.glm.solvers.choice import solve
from talweg.maths.losses.base import Loss

#: A first run on so many rows compiles a method's kernels, so that the clock does not count that.
REHEARSAL_ROWS = 64


class TimedRun(NamedTuple):
    trace: list[Progress]
    #: "reached", "out of time", or the status that the method ended with.
    ending: str


class Ended(Exception):
    pass


def race(rows: Callable[[], Rows], loss: Loss, settings: Settings, finish: float, seconds: float) -> TimedRun:
    """One method's way down to an objective of `finish`. Nothing is proved, so no work goes on a certificate."""

    def observe(now: Progress) -> None:
        if now.objective <= finish:
            raise Ended("reached")

    if settings.optimizer != "auto":
        rehearsal = problem_of(rows().sample(REHEARSAL_ROWS, 0), loss, settings)
        solve(Monitor(rehearsal, 0.0), replace(settings, max_epochs=1), None)
    problem = problem_of(cast(Rows, timed := Timed(rows())), loss, settings)
    monitor = Monitor(problem, 0.0, observe)
    timed.deadline = monitor.began + seconds
    try:
        ending: str = solve(monitor, settings, None).status
    except Ended as end:
        ending = str(end)
    if ending == "interrupted":
        raise KeyboardInterrupt
    return TimedRun(monitor.trace, ending)


class Timed:
    """`Rows` that end a run once its time is up, even in the middle of an epoch."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self.deadline = rows, math.inf

    def __getattr__(self, name: str) -> Any:
        self._check()
        return getattr(self.rows, name)

    def sweep(self, seed: tuple[int, ...] | None, batch: int = 1) -> Iterator[tuple[Block, np.ndarray]]:
        """In short runs, since some rules touch every coefficient for each row."""
        length = batch * max(1, 2**28 // self.rows.columns // batch)
        for block, order in self.rows.sweep(seed, batch):
            for start in range(0, len(order), length):
                self._check()
                yield block, order[start : start + length]

    def _check(self) -> None:
        if time.perf_counter() > self.deadline:
            raise Ended("out of time")
