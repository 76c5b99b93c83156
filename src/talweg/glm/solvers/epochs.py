"""An epoch of a named method on a linear model, by whichever loop suits the method."""

import math
from collections.abc import Iterator

import numpy as np

from talweg.blocks.rows import Block, MemoryRows
from talweg.blocks.threads import one_ahead
from talweg.glm.certificate.dual_candidates import DualCandidate
from talweg.glm.problem import Problem
from talweg.glm.solvers.batches import LinearObjective
from talweg.glm.solvers.dual_ascent import DualAscent
from talweg.kernels import callbacks
from talweg.kernels.corrected_sweep import corrected_steps
from talweg.kernels.feed import Feed, feed
from talweg.kernels.sweep import Sweeper
from talweg.maths.methods.averaged import Averaged
from talweg.maths.methods.rule import Method, Rule
from talweg.maths.methods.stepper import Stepper
from talweg.maths.methods.variance_reduced import SAGA
from talweg.maths.schedules import Pace


class Epochs:
    """Runs a tuned method from the W given to `restart`."""

    #: What it can offer the certificate.
    proposal: DualCandidate | None = None

    def __init__(self, problem: Problem, method: Method, batch: int, shuffle: bool) -> None:
        self.problem, self.method, self.batch, self.shuffle = problem, method, batch, shuffle
        self.pace = Pace(method.rate or 1.0)
        lightest, heaviest = zip(*problem.rows.each(_weight_range), strict=True)
        self.boost = 0.0 if min(lightest) == max(heaviest) else float(problem.rows.count)

    def restart(self, W: np.ndarray) -> None:
        """Go on from W, with nothing remembered."""
        raise NotImplementedError

    def run(self, epoch: int) -> np.ndarray:
        """The answer after one more epoch, in an array that will not change."""
        raise NotImplementedError

    def seed(self, epoch: int) -> tuple[int, int] | None:
        return (self.problem.seed, epoch) if self.shuffle else None

    def sweep(self, epoch: int) -> Iterator[tuple[Block, Feed]]:
        rows, loss, scores = self.problem.rows, callbacks.slopes(self.problem.loss), self.problem.shape[0]
        runs = rows.sweep(self.seed(epoch), self.batch)
        fed = ((block, feed(block, order, loss, scores, self.boost)) for block, order in runs)
        # A sweep is serial, so another thread can line up the next run. On disk that would hold a second block.
        yield from one_ahead(fed) if isinstance(rows, MemoryRows) and rows.threads > 1 else fed
        self.problem.passes += 1


class RuleEpochs(Epochs):
    """A rule, compiled into a sweep of rows or batches."""

    def restart(self, W: np.ndarray) -> None:
        assert isinstance(self.method, Rule)
        rule, averaging = self.method.simplest(), self.method.averaging
        rule = Averaged(inner=rule, weights=averaging) if averaging else rule
        self.sweeper = Sweeper(rule, W, self.problem.penalty, self.problem.intercept, self.batch)

    def run(self, epoch: int) -> np.ndarray:
        sweeper = self.sweeper
        for _, rows in self.sweep(epoch):
            sweeper.run(rows, self.pace.after(sweeper.steps, math.ceil(len(rows.order) / self.batch)))
        if isinstance(sweeper.rule, Averaged):
            return sweeper.rule.mean_after(sweeper.W.copy(), sweeper.state, sweeper.steps)
        return sweeper.W.copy()


class CorrectedEpochs(Epochs):
    """SAGA and SVRG, which differ only in when they renew what they remember."""

    def restart(self, W: np.ndarray) -> None:
        self.problem.rows.allocate("known", len(W))
        self.remember(W)

    def remember(self, W: np.ndarray) -> None:
        self.W, self.mean = W, np.array(self.problem.at(W).gradient, order="C")
        self.problem.rows.each(_keep_slopes, self.boost)

    def run(self, epoch: int) -> np.ndarray:
        problem, saga = self.problem, isinstance(self.method, SAGA)
        if not saga:
            self.remember(self.W)
        self.W = np.array(self.W, order="C")
        for block, rows in self.sweep(epoch):
            memory = block.state["known"], self.mean, saga / problem.rows.count
            corrected_steps(rows.X, rows, self.pace.at(epoch), problem.penalty, problem.intercept, self.W, *memory)
        return self.W


class DualEpochs(Epochs):
    """SDCA. It starts from θ = 0 whatever W is, which serves as the answer until θ implies a better one."""

    proposal = staticmethod(DualAscent.proposal)

    def restart(self, W: np.ndarray) -> None:
        self.start, self.ascent = self.problem.at(W), DualAscent(self.problem)

    def run(self, epoch: int) -> np.ndarray:
        W = self.ascent.sweep(self.seed(epoch))
        return W if self.problem.at(W).objective <= self.start.objective else self.start.W


class GeneralEpochs(Epochs):
    """Any method, stepped from Python, with compiled passes for its values and gradients."""

    def __init__(self, problem: Problem, method: Method, batch: int, shuffle: bool) -> None:
        super().__init__(problem, method, batch, shuffle)
        self.objective = LinearObjective(problem, batch, shuffle)

    def restart(self, W: np.ndarray) -> None:
        self.stepper = Stepper(self.method, self.objective, W if self.problem.intercept else W[:, :-1])
        self.stepper.pace = self.pace

    def run(self, epoch: int) -> np.ndarray:
        for _ in range(math.ceil(self.problem.rows.count / self.batch)):
            self.stepper.step()
        return self.objective.coefficients(self.stepper.point)


def _weight_range(block: Block) -> tuple[float, float]:
    return block.weight.min(), block.weight.max()


def _keep_slopes(block: Block, boost: float) -> None:
    weight = boost * block.weight[:, None] if boost else 1.0
    block.state["known"][:] = np.where(weight > 0, weight * block.state["slopes"], 0.0)
