"""A method for noisy gradients with nothing to tune: SOAP's direction, at a rate set by each tensor's progress."""

import math
from dataclasses import field, replace
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np

from talweg.errors import InputError
from talweg.inputs import check_range
from talweg.maths.methods import whitening
from talweg.maths.methods.rule import LARGE_BATCH, Geometry, Method, check_fraction
from talweg.maths.methods.whitening import Array, transformed
from talweg.maths.objective import Objective

#: Arrays whose first axis runs over a stack of matrices.
Arrays = dict[str, Array]
SIDES = ("left", "right")
#: What the memory has one number of for each matrix.
PER_MATRIX = ("estimate", "descent", "slope", "rate")

# The constants were chosen on the jobs of benchmarks/network_jobs.py that are marked as seen.

#: In T steps at the relative rate c/√T, noise moves a tensor by about c times its size. This is c under a plan.
PLANNED_REACH = 4.0
#: The same with no plan, where the rate never comes down to zero.
OPEN_REACH = 2.0
#: Added to T, so that in a very short run one step is still a fraction of the tensor's size.
EXTRA_STEPS = 100
#: The warm-up is this share of a plan, and at least this many steps. With no plan it is twice as many.
WARM_UP_SHARE, MIN_WARM_UP = 0.05, 5
#: The estimate starts at this share of the ceiling, which is low enough for a trained network.
FIRST_SHARE = 0.01
#: The estimated rate is this many times the distance travelled that is still downhill.
DISTANCE_FACTOR = 4.0
#: A tensor that has come this many times its size downhill counts as larger, since a move of low rank hardly shows.
FAR = 2.0
#: The slopes behind that estimate are means over this share of the steps so far: it rises quickly, but not by noise.
SLOPE_MEMORY = 0.1
#: This share of the mean root square is added to each, so that directions with almost no gradient are not blown up.
DAMPING = 0.3
#: Noise at the relative rate η lengthens a tensor by about this times η² a step. The rate would then grow with it.
NOISE_GROWTH = 0.35
#: With no plan, iterate k has a weight that grows as this power of k.
AVERAGE_POWER = 2
#: The root mean square of the weights in a usual layer.
USUAL_SIZE = 0.05
#: A matrix with n columns counts as no smaller than this over √n, which is half of PyTorch's initial size.
MIN_GAIN = 0.3


class Clock(NamedTuple):
    """Where a step stands in its run."""

    #: The run's step number, counted from 1.
    run: int
    #: The tensor's own, which is less if it has not always had a gradient.
    tensor: int
    #: Each row's own, which is an array if the gradients are sparse.
    row: Array


class Proposal(NamedTuple):
    step: Array
    #: The step is this, over the root squares, times the mean gradient.
    factor: Array
    roots: Array


class RateFree(Method):
    """Adam in the eigenvectors of the gradient's covariances, at a rate that it finds for each tensor.

    A tensor's rate is η times its size, which is the root mean square of its weights, or for a vector such as a bias,
    of their distance from the start. η starts small and rises to four times the distance that the tensor has travelled
    and that is still downhill, in the same units. So it stays small in a network that is already trained. It never
    exceeds a ceiling that falls as one over the root of the run's length. Each step also takes back the growth in size
    that its noise would cause. The scale of the loss has no effect, unless the squared gradients underflow or overflow.

    With `total_steps`, the rate warms up and then falls linearly to zero. Without it, and past it, the weights follow a
    running mean of the iterates, as in Schedule-Free, so the run may stop at any step.

    In `minimize` and the estimators, all the parameters are one vector. Under bounds, a domain or an L1 penalty the
    axes are not rotated.

    Parameters
    ----------
    rate : float or schedule, optional
        A factor on the rate that it chooses. By default it is 1.
    total_steps : int, optional
        The planned number of steps.
    beta1 : float, default 0.9
        The momentum, in [0, 1). With no plan it is the running mean's share in the weights.
    beta2 : float, default 0.99
        The decay of the mean squared gradient and of the covariances, in [0, 1).
    min_size : float, optional
        The least size that a tensor is taken to have, so that one of zeros can move. In a network it is the lesser of
        0.05 and 0.3/√n for n columns. In `minimize` and the estimators it is a guess at the distance to the optimum,
        unless `rate` is given. Lower it if the optimum is far nearer than the size of the start, or than 1.
    average : bool or Average, default False
        Whether the result is a mean of the iterates, and with what weights.

    Examples
    --------
    >>> import numpy as np
    >>> from talweg import minimize
    >>> random = np.random.default_rng(0)
    >>> def sample(w):
    ...     error = w - 30 + random.normal(size=2)
    ...     return error @ error / 2, error
    >>> minimize(sample, [0.0, 0.0], jac=True, noisy=True, optimizer=RateFree(), max_iter=1000).x.round()
    array([30., 30.])

    References
    ----------
    Vyas and others (2024), SOAP: improving and stabilizing Shampoo using Adam.
    Mishchenko and Defazio (2024), Prodigy: an expeditiously adaptive parameter-free learner.
    Defazio and others (2024), The road less scheduled.
    """

    name = "rate-free"
    takes_kinks = True
    batch = LARGE_BATCH
    total_steps: int | None = field(default=None, kw_only=True)
    beta1: float = field(default=0.9, kw_only=True)
    beta2: float = field(default=0.99, kw_only=True)
    min_size: float | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_fraction(self, "beta1", "beta2")
        if self.min_size is not None:
            check_range(self, "min_size", 0)
        steps = self.total_steps
        if steps is not None and (isinstance(steps, bool) or not isinstance(steps, Integral) or steps < 1):
            raise InputError(f"the planned number of steps must be a whole number, 1 or more, not {steps!r}")

    def automatic_rate(self, geometry: Geometry) -> float:
        return 1.0

    def tuned(self, geometry: Geometry) -> Self:
        if self.rate is not None:
            return self
        size = self.min_size or geometry.distance / math.sqrt(geometry.dimension)
        return replace(super().tuned(geometry), min_size=size)

    def is_planned(self, step: int) -> bool:
        """Whether this step of the run is within the plan. The momentum must be zeroed when the answer changes."""
        return self.total_steps is not None and step <= self.total_steps

    def first_memory(self, xp: Any, w: Array, whiten: bool, vector: bool) -> Arrays:
        """The memory of a stack of matrices, or of vectors in that shape, before their first step.

        Under a plan, "momentum" is the mean gradient in the rotated axes. Otherwise it is the iterate's lead over
        the running mean. A vector's start is called "origin", since its size is measured from there.
        """
        memory = {"origin" if vector else "start": w + 0, "momentum": xp.zeros_like(w), "square": xp.zeros_like(w)}
        memory |= {name: xp.zeros_like(w[:, :1, :1]) for name in PER_MATRIX}
        count, *shape = w.shape
        for name, side, other in zip(SIDES, shape, shape[::-1], strict=True):
            length = whitening.block_length(side, other) if whiten else 1
            if length > 1:
                zeros = xp.zeros((count, side // length, length, length), dtype=w.dtype, device=w.device)
                memory[f"{name}_covariance"] = zeros
                memory[f"{name}_basis"] = zeros + xp.eye(length, dtype=w.dtype, device=w.device)
        return memory

    def propose(
        self, xp: Any, w: Array, g: Array, memory: Arrays, clock: Clock, rate: float, weight_decay: float = 0.0
    ) -> Proposal:
        """The step of the iterate, for a stack of matrices that each have their own rate. It changes `memory`."""
        planned, tiny = self.is_planned(clock.run), whitening.negligible(xp, w)
        self._update_bases(xp, g, memory, clock.tensor, planned)
        bases = [memory.get(f"{side}_basis") for side in SIDES]
        direction = transformed(g, *(None if each is None else each.mT for each in bases))
        magnitude = _mean(abs(direction))

        centred = w - memory["origin"] if "origin" in memory else w
        size = xp.sqrt(_mean(centred * centred))
        size = size.clip(min=self.min_size or min(USUAL_SIZE, MIN_GAIN / math.sqrt(w.shape[2])))
        descent = -_mean((centred if "origin" in memory else w - memory["start"]) * g)
        decay = 1 - 1 / (1 + SLOPE_MEMORY * clock.tensor)
        memory["descent"][...] = decay * memory["descent"] + descent
        memory["slope"][...] = decay * memory["slope"] + size * magnitude
        downhill = memory["descent"] / (memory["slope"] + tiny)
        memory["estimate"][...] = xp.maximum(memory["estimate"], DISTANCE_FACTOR * downhill)
        relative = self._relative_rate(memory["estimate"], clock, rate)
        size = size * (downhill / FAR).clip(min=1.0)
        memory["rate"][...] = _mean(relative) * size

        _update_mean(memory["square"], direction * direction, self.beta2)
        roots = xp.sqrt(memory["square"])
        mean_root, unbiased = _mean(roots) + tiny, (1 - self.beta2**clock.row) ** 0.5
        roots += DAMPING * mean_root
        factor = relative * size * unbiased
        if planned:
            # A row that is seen at every n-th step forgets n steps' worth of momentum each time.
            _update_mean(memory["momentum"], direction, self.beta1 ** (clock.tensor / clock.row))
            direction = memory["momentum"]
        direction = direction / roots
        step = transformed(direction, *bases)
        del direction  # each of these is as large as the weights
        step *= factor / (self.beta1**clock.tensor - 1) if planned else -factor

        # Gradients that have died down make little noise, and shrinking would then keep w from an exact minimum.
        noise = (unbiased * magnitude / mean_root).clip(max=1.0)
        shrinkage = self.iterate(centred, memory, clock) * (NOISE_GROWTH * relative * relative * noise)
        shrinkage *= g != 0
        step -= shrinkage
        if weight_decay:
            step -= (weight_decay * USUAL_SIZE * relative) * w
        return Proposal(step, factor, roots)

    def iterate(self, w: Array, memory: Arrays, clock: Clock) -> Array:
        """The point that a proposed step moves. With no plan, w lies between it and the running mean."""
        return w if self.is_planned(clock.run) else w + self.beta1 * memory["momentum"]

    def follow(self, step: Array, memory: Arrays, clock: Clock) -> Array:
        """How far the weights move when the iterate takes a step. It changes both `step` and `memory`."""
        if self.is_planned(clock.run):
            return step
        lead = memory["momentum"]
        lead += step
        of_mean = lead * ((AVERAGE_POWER + 1) / (clock.row + AVERAGE_POWER))
        lead -= of_mean
        step *= 1 - self.beta1
        of_mean *= self.beta1
        step += of_mean
        return step

    def advance(
        self, objective: Objective, w: np.ndarray, memory: Arrays | None, rate: float, k: int
    ) -> tuple[np.ndarray, Arrays]:
        """With no plan, w is the running mean itself, and the gradient is taken a little ahead of it."""
        query, clock = objective.project(self.query_point(w, memory)), Clock(k, k, k)
        x = query.reshape(1, 1, -1)
        memory = memory or self.first_memory(np, x, whiten=not objective.composite, vector=True)
        memory = {name: each.copy() for name, each in memory.items()}
        if self.is_planned(k) != self.is_planned(k - 1):
            memory["momentum"][...] = 0
        g = objective.gradient(query).reshape(x.shape)
        step, factor, roots = self.propose(np, x, g, memory, clock, rate)
        if objective.composite:
            iterate = self.iterate(x, memory, clock)
            moved = objective.prox((iterate + step).reshape(w.shape), (factor / roots).reshape(w.shape))
            step = moved.reshape(x.shape) - iterate
        x = x + self.follow(step, memory, clock)
        memory["ahead"] = (0.0 if self.is_planned(k) else 1 - self.beta1) * memory["momentum"]
        return objective.project((x - memory["ahead"]).reshape(w.shape)), memory

    def query_point(self, w: np.ndarray, memory: Arrays | None) -> np.ndarray:
        return w + memory["ahead"].reshape(w.shape) if memory else w

    def _relative_rate(self, estimate: Array, clock: Clock, rate: float) -> Array:
        """η. A row that is seldom seen has a shorter run, and so a higher ceiling."""
        if self.total_steps is not None and self.is_planned(clock.run):
            steps = self.total_steps
            warm_up = min(max(WARM_UP_SHARE * steps, MIN_WARM_UP), steps)
            ceiling = PLANNED_REACH / (steps * clock.row / clock.tensor + EXTRA_STEPS) ** 0.5
            rate *= min(1.0, (steps + 1 - clock.run) / (steps + 1 - warm_up))
        else:
            warm_up = 2 * MIN_WARM_UP
            ceiling = OPEN_REACH / (clock.row + EXTRA_STEPS) ** 0.5
        return rate * estimate.clip(min=FIRST_SHARE * ceiling).clip(max=ceiling * min(1.0, clock.tensor / warm_up))

    def _update_bases(self, xp: Any, g: Array, memory: Arrays, k: int, planned: bool) -> None:
        """Let the covariances see g. When the bases move, what is kept in their axes is carried over."""
        turns = [None, None]
        for n, side in enumerate(SIDES):
            if (basis := memory.get(f"{side}_basis")) is None:
                continue
            whitening.update_covariance(memory[f"{side}_covariance"], g, side, self.beta2)
            if whitening.is_due(k):
                new = whitening.next_basis(xp, memory[f"{side}_covariance"], basis)
                turns[n] = new.mT @ basis
                basis[...] = new
        if any(each is not None for each in turns):
            shares = (None if each is None else each * each for each in turns)
            memory["square"][...] = transformed(memory["square"], *shares)
            if planned:
                memory["momentum"][...] = whitening.flushed(xp, transformed(memory["momentum"], *turns))


def _mean(x: Array) -> Array:
    count = x.shape[1] * x.shape[2]
    return x if count == 1 else x.sum(axis=(1, 2), keepdims=True) / count


def _update_mean(mean: Array, value: Array, decay: Array) -> None:
    mean -= value
    mean *= decay
    mean += value
