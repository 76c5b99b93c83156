"""An epoch of a named method on a linear model, by whichever loop suits the method."""

import math
from itertools import chain

import numpy as np

from talweg.blocks.rows import Block
from talweg.blocks.threads import one_ahead
from talweg.glm.certificate.dual_candidates import DualCandidate, dual_iterate
from talweg.glm.oracle import Oracle
from talweg.glm.solvers.batches import LinearObjective
from talweg.glm.solvers.dual_ascent import DualAscent
from talweg.kernels import callbacks
from talweg.kernels.corrected_sweep import corrected_steps
from talweg.kernels.feed import Runs, feed
from talweg.kernels.line_up import LineUp
from talweg.kernels.sweep import Sweeper
from talweg.maths.methods.averaged import Averaged
from talweg.maths.methods.rule import Method, Rule
from talweg.maths.methods.stepper import Stepper
from talweg.maths.methods.variance_reduced import SAGA, SDCA
from talweg.maths.schedules import Pace

#: Fewer entries than this stay in the cache, where they are as quick to read in any order.
MIN_LINED_UP = 1 << 21


class Epochs:
    """Runs a tuned method from the W given to `restart`."""

    #: What it can offer the certificate.
    dual_candidate: DualCandidate | None = None

    def __init__(self, oracle: Oracle, method: Method, batch: int, shuffle: bool) -> None:
        self.oracle, self.problem = oracle, oracle.problem
        self.method, self.batch, self.shuffle = method, batch, shuffle
        self.pace = Pace(method.rate or 1.0)
        rows = self.problem.rows
        lightest, heaviest = zip(*rows.each(_weight_range), strict=True)
        #: What brings the mean weight to one, or zero if all weights are equal and need not be read.
        self.weight_factor = 0.0 if min(lightest) == max(heaviest) else float(rows.count)
        self._begun: dict[int, Runs] = {}
        scattered = shuffle and not rows.coded and rows.stored >= MIN_LINED_UP
        self._line_up = LineUp() if scattered and rows.prefetches else None

    def restart(self, W: np.ndarray) -> None:
        """Go on from W, with nothing remembered."""
        raise NotImplementedError

    def run(self, epoch: int) -> np.ndarray:
        """The answer after one more epoch, in an array that will not change."""
        raise NotImplementedError

    def seed(self, epoch: int) -> tuple[int, int] | None:
        return (self.problem.seed, epoch) if self.shuffle else None

    def sweep(self, epoch: int) -> Runs:
        runs = self._begun.pop(epoch, None) or self._runs(epoch)
        if self.problem.rows.prefetches:  # a sweep is serial, so another thread is free
            runs = one_ahead(chain(runs, self._begin(epoch + 1)))
        yield from self._line_up.heeding(runs) if self._line_up else runs
        self.oracle.passes += 1

    def _runs(self, epoch: int) -> Runs:
        loss, scores = callbacks.slopes(self.problem.loss), self.problem.shape[0]
        factor = self.weight_factor  # a reference to self would keep the rows alive in a cycle
        runs = self.problem.rows.sweep(self.seed(epoch), self.batch)
        fed = ((block, feed(block, order, loss, scores, factor)) for block, order in runs)
        return self._line_up.of(fed) if self._line_up else fed

    def _begin(self, epoch: int) -> Runs:
        """Yield nothing, but get an epoch's first run ready."""
        runs = self._runs(epoch)
        self._begun = {epoch: chain([next(runs)], runs)}
        yield from ()


class RuleEpochs(Epochs):
    """A rule, compiled into a sweep of rows or batches."""

    def restart(self, W: np.ndarray) -> None:
        assert isinstance(self.method, Rule)
        rule, averaging = self.method.simplest(), self.method.averaging
        if averaging:
            rule = Averaged(inner=rule, weights=averaging)
        self.sweeper = Sweeper(rule, W, self.problem.penalty, self.problem.intercept, self.batch)

    def run(self, epoch: int) -> np.ndarray:
        sweeper = self.sweeper
        for _, rows in self.sweep(epoch):
            sweeper.run(rows, self.pace.after(sweeper.steps, math.ceil(len(rows.order) / self.batch)))
        if isinstance(sweeper.rule, Averaged):  # rounding can take a mean of feasible points past a bound
            return self.problem.penalty.project(sweeper.rule.mean_after(sweeper.W.copy(), sweeper.state, sweeper.steps))
        return sweeper.W.astype(float)


class CorrectedEpochs(Epochs):
    """SAGA and SVRG, which differ only in when they renew the slopes that they remember."""

    def restart(self, W: np.ndarray) -> None:
        self.problem.rows.allocate("remembered_slopes", len(W))
        self.remember(W)

    def remember(self, W: np.ndarray) -> None:
        self.W, self.mean = W, np.array(self.oracle.at(W).gradient, order="C")
        self.problem.rows.each(_remember_slopes, self.weight_factor)

    def run(self, epoch: int) -> np.ndarray:
        problem, rate = self.problem, self.pace.at(epoch)
        if isinstance(self.method, SAGA):
            share = 1 / problem.rows.count
        else:
            share = 0.0
            self.remember(self.W)
        self.W = np.array(self.W, order="C")
        for block, rows in self.sweep(epoch):
            remembered = block.workspace.remembered_slopes
            corrected_steps(
                rows.X, rows, rate, problem.penalty, problem.intercept, self.W, remembered, self.mean, share
            )
        return self.W


class DualEpochs(Epochs):
    """SDCA. It starts from θ = 0 whatever W is, which serves as the answer until θ implies a better one."""

    dual_candidate = staticmethod(dual_iterate)

    def restart(self, W: np.ndarray) -> None:
        self.start, self.ascent = self.oracle.at(W), DualAscent(self.oracle)

    def run(self, epoch: int) -> np.ndarray:
        W = self.ascent.sweep(self.seed(epoch))
        return W if self.oracle.at(W).objective <= self.start.objective else self.start.W


class GeneralEpochs(Epochs):
    """Any method, stepped from Python, with compiled passes for its values and gradients."""

    def __init__(self, oracle: Oracle, method: Method, batch: int, shuffle: bool) -> None:
        super().__init__(oracle, method, batch, shuffle)
        self.objective = LinearObjective(oracle, batch, shuffle)

    def restart(self, W: np.ndarray) -> None:
        self.stepper = Stepper(self.method, self.objective, W if self.problem.intercept else W[:, :-1])
        self.stepper.pace = self.pace

    def run(self, epoch: int) -> np.ndarray:
        for _ in range(math.ceil(self.problem.rows.count / self.batch)):
            self.stepper.step()
        return self.objective.coefficients(self.stepper.point)


def epochs_class(method: Method, batch_size: int | None) -> type[Epochs]:
    """The loop that runs this method."""
    if method.needs == "rows":
        return DualEpochs if isinstance(method, SDCA) else CorrectedEpochs
    return RuleEpochs if isinstance(method, Rule) and (batch_size or method.batch) else GeneralEpochs


def _weight_range(block: Block) -> tuple[float, float]:
    return block.weight.min(), block.weight.max()


def _remember_slopes(block: Block, weight_factor: float) -> None:
    weight = weight_factor * block.weight[:, None] if weight_factor else 1.0
    block.workspace.remembered_slopes[:] = np.where(weight > 0, weight * block.workspace.slopes, 0.0)
