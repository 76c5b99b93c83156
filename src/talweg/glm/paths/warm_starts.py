"""A path by the general solver, for any loss and penalty, on rows anywhere."""

import math
from dataclasses import replace

import numpy as np

from talweg.glm.certificate.monitor import Monitor
from talweg.glm.oracle import Oracle
from talweg.glm.problem import Point
from talweg.glm.result import Result
from talweg.glm.settings import Settings
from talweg.glm.solvers.choice import solve, suits_dual_ascent
from talweg.glm.solvers.dual_ascent import ascend, is_wide_with_kink
from talweg.glm.solvers.prox_newton import ProxNewton
from talweg.glm.solvers.stopping import EstimatedStop
from talweg.maths.losses.base import Loss

#: A rough fit takes at most so many Newton steps, or so many sweeps of dual ascent.
MAX_STEPS, MAX_SWEEPS = 40, 100
#: A path is extrapolated no further than this multiple of its last step, and not at all over such a fall in alpha.
MAX_REACH, MIN_FALL = 1.5, 0.5


def extrapolation(loss: Loss, earlier: float, last: float, alpha: float) -> float:
    """How far to go on from the fit at `last` to start that at `alpha`, as a multiple of the step from `earlier`.

    Between its kinks the lasso's path is a straight line in alpha. Under other losses it is nearer one in log alpha.
    """
    if not (earlier > last > alpha > MIN_FALL * last and loss.smooth):
        return 0.0
    if loss.constant_curvature:
        return min((last - alpha) / (earlier - last), MAX_REACH)
    return min(math.log(last / alpha) / math.log(earlier / last), MAX_REACH)


def solved(monitor: Monitor, settings: Settings, start: np.ndarray | None) -> Result:
    """One fit of many, so an interruption ends them all. Dual ascent is quicker from its own start."""
    result = solve(monitor, settings, None if suits_dual_ascent(monitor.oracle) else start)
    if result.status == "interrupted":
        raise KeyboardInterrupt
    return result


class WarmStarts:
    """Moves one oracle, whose problem has the penalty of alpha = 1, from each alpha to the next."""

    def __init__(self, oracle: Oracle) -> None:
        self.oracle, self.unit = oracle, oracle.problem.penalty
        self.solver: ProxNewton | None = None
        #: The latest two alphas, with their coefficients.
        self.recent: list[tuple[float, np.ndarray]] = []

    def rough(self, alpha: float, rule: EstimatedStop, start: np.ndarray | None = None) -> Point:
        """A fit of which nothing is proved, left as the oracle's latest point.

        Unless a start is given, it goes on from the last fit, with its Hessian.
        """
        penalty = self.unit.scaled(alpha)
        if self.solver and start is None:
            self.solver.set_penalty(penalty)
        else:
            self.oracle = self.oracle.with_penalty(penalty)
            if start is None:
                start = self.oracle.latest.W if self.oracle.latest else self.oracle.null_model()
            if is_wide_with_kink(self.oracle):  # once dual ascent fails, proximal Newton takes over for good
                monitor = Monitor(self.oracle, rule.smoothing)
                ascend(monitor, MAX_SWEEPS)
                assert monitor.point
                point = self.oracle.restore(monitor.point)
                if monitor.gap(point) <= 10 * rule.smoothing * point.objective:  # the gap overstates the error
                    return point
                start = point.W
            self.solver = ProxNewton(self.oracle, self.oracle.at(start))
        self.solver.run(rule, MAX_STEPS)
        self.oracle = self.solver.oracle
        return self.solver.point

    def certified(
        self, alpha: float, settings: Settings, likely: np.ndarray | None = None
    ) -> tuple[np.ndarray, Result]:
        """A fit with its certificate. Coefficients that are `likely` to be optimal are returned if that is proved."""
        self.oracle = oracle = self.oracle.with_penalty(self.unit.scaled(alpha))
        monitor, start = Monitor(oracle, settings.tol), self._start(alpha)
        if likely is not None:
            start, point = likely, oracle.evaluate(likely)
            if not monitor.update_from_slopes(point):
                # A closer fit leaves room for the likely one's own error.
                closer = Monitor(oracle, monitor.tol / (1 if oracle.problem.loss.smooth else 4))
                result = self._solved(alpha, closer, replace(settings, tol=closer.tol), start)
                monitor.bound = max(monitor.bound, closer.bound)
                if not monitor.converged(point):
                    assert closer.point
                    return self._kept(alpha, closer.point.W), result
            monitor.record(point)
            return self._kept(alpha, likely), monitor.result("converged", "", "")
        result = self._solved(alpha, monitor, settings, start)
        assert monitor.point
        return self._kept(alpha, monitor.point.W), result

    def _solved(self, alpha: float, monitor: Monitor, settings: Settings, start: np.ndarray | None) -> Result:
        return solved(monitor, settings, start)

    def _start(self, alpha: float) -> np.ndarray | None:
        if len(self.recent) < 2:
            return self.recent[0][1] if self.recent else None
        (earlier, before), (last, W) = self.recent
        there = W + extrapolation(self.oracle.problem.loss, earlier, last, alpha) * (W - before)
        return np.where((there * W > 0) | (self.unit.l1 == 0), there, 0.0)

    def _kept(self, alpha: float, W: np.ndarray) -> np.ndarray:
        self.recent = [*self.recent[-1:], (alpha, W)]
        return W
