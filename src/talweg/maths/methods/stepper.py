"""One run of a method on an objective, a step at a time."""

import numpy as np

from talweg.errors import InputError
from talweg.maths.methods.rule import Method
from talweg.maths.objective import Objective
from talweg.maths.schedules import Pace


class Stepper:
    """Holds what a tuned method needs between steps. A shallow copy is a snapshot of all but the pace."""

    def __init__(self, method: Method, objective: Objective, w: np.ndarray) -> None:
        assert method.rate is not None
        method.check_size(w.size)
        self.search = getattr(method, "search", None)
        if self.search and self.search.exact and objective.composite:
            raise InputError(
                f"{type(self.search).__name__} searches a straight line, which bounds, a domain or an "
                "L1 penalty would bend: use Armijo()"
            )
        self.method = method
        self.objective = objective
        self.averaging = method.averaging
        self.pace = Pace(method.rate)
        self.steps = 0
        self.restart(w)

    def restart(self, w: np.ndarray) -> None:
        """Go on from w with nothing remembered. The schedule keeps its place."""
        self.w = self.mean = w
        #: The sum of the weights in the mean, and the number of points that it has been offered.
        self.total = 0.0
        self.counted = 0
        self.reset_memory()

    def reset_memory(self) -> None:
        """Drop the method's momentum and other memory, but keep the mean."""
        self.memory = self.method.start(self.w)
        self.steps_since_reset = 0

    def step(self, shorten: float = 1.0) -> None:
        """Take one step, at the schedule's rate times `shorten`."""
        self.steps += 1
        self.steps_since_reset += 1
        if self.averaging:
            self.counted += 1
            before = self.total
            self.total = self.averaging.total(self.counted)
            self.mean = self.mean + (1 - before / self.total) * (self.w - self.mean) if before else self.w
        rate = shorten * self.pace.at(self.steps)
        self.w, self.memory = self.method.advance(self.objective, self.w, self.memory, rate, self.steps_since_reset)
        self.objective.next_batch()

    @property
    def point(self) -> np.ndarray:
        """The method's answer so far."""
        return self.objective.project(self.mean) if self.total else self.w

    @property
    def query_point(self) -> np.ndarray:
        """Where the next step will take its gradient."""
        return self.method.query_point(self.w, self.memory)
