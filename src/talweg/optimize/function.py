"""A caller's own function as an objective: checked, counted, and never asked the same thing twice running."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from talweg.errors import InputError
from talweg.maths import differences
from talweg.maths.constraints import Box, Constraint
from talweg.maths.elementary import Value
from talweg.maths.objective import Objective

#: A step looks at no more than the old point, the new one, a lookahead and a mean.
CACHED_POINTS = 4
#: Differences much narrower than this would be lost in the rounding of the point itself.
MIN_WIDTH = 1e-10
#: A float32 has 29 bits fewer than a float64.
FLOAT32_ULPS = 2**29
#: SPSA's relative widths are SPSA_WIDTH/k^SPSA_DECAY. They start wide to rise above noise, and the power is Spall's.
SPSA_WIDTH = 0.2
SPSA_DECAY = 0.101


class Function(Objective):
    """The arguments are those of `minimize`. Without `jac`, gradients come from finite differences."""

    def __init__(
        self,
        fun: Callable[..., Any],
        args: tuple[Any, ...] = (),
        jac: Callable[..., Any] | bool | None = None,
        hess: Callable[..., Any] | None = None,
        domain: Constraint | None = None,
        noisy: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.fun = fun
        self.args = args
        self.jac = jac
        self.hess = hess
        self.domain = domain
        self.composite = domain is not None
        self.noisy = noisy
        self.box = domain if isinstance(domain, Box) else Box()
        self.random = np.random.default_rng(random_state)
        self.calls: Counter[str] = Counter()
        self.batches = 1
        #: The value and the gradient at recent points, by identity, with the most recently used last.
        self.cache: dict[int, dict[str, Any]] = {}
        #: The relative width of central differences.
        self.width = differences.FLOAT64_WIDTH
        #: Whether every value so far fits a float32, in which the function may then be computing.
        self.in_float32 = True

    def value(self, w: np.ndarray) -> float:
        return self.cached(w, "value")

    def gradient(self, w: np.ndarray) -> np.ndarray:
        return self.cached(w, "gradient")

    def hessian(self, w: np.ndarray) -> np.ndarray:
        assert self.hess is not None
        matrix = self.call("hess", self.hess, w)
        return check_returned("hess", matrix.toarray() if hasattr(matrix, "toarray") else matrix, (w.size,) * 2)

    fisher = hessian

    def prox(self, w: np.ndarray, step: Value) -> np.ndarray:
        if self.domain is None:
            return w
        return self.domain.project(w, step if np.ndim(step) and np.all(step > 0) else 1.0)

    def project(self, w: np.ndarray) -> np.ndarray:
        return self.prox(w, 1.0)

    def next_batch(self) -> None:
        if self.noisy:
            self.batches += 1
            self.cache.clear()

    def defined(self, w: np.ndarray) -> bool:
        return bool(np.isfinite(w).all() and self.has_value(w) and np.isfinite(self.gradient(w)).all())

    def has_value(self, w: np.ndarray) -> bool:
        return (self.noisy and not self.jac) or math.isfinite(self.value(w))  # SPSA's gradient will tell

    def gradient_norm(self, w: np.ndarray, g: np.ndarray) -> float:
        """The norm of the projected gradient."""
        return float(np.linalg.norm(self.domain.projected_gradient(w, g) if self.domain else g))

    def resolution(self, w: np.ndarray) -> float:
        """The size of gradient that differences can lose altogether in the rounding of the values."""
        if self.jac or self.noisy:
            return 0.0
        rounding = math.ulp(self.value(w)) * (FLOAT32_ULPS if self.in_float32 else 1)
        inverse_widths = np.where(self.box.low < self.box.high, 1 / self.widths(w), 0.0)
        return rounding / 4 * float(np.linalg.norm(inverse_widths))  # half a unit in the last place, over two widths

    def truncation(self, w: np.ndarray) -> float:
        """How far the width of the differences has moved the gradient. That error grows as the width squared."""
        if self.jac or self.noisy or self.width < MIN_WIDTH:
            return 0.0
        narrower = differences.central(self.fresh_value, w, self.widths(w) / 2, self.box)
        free = (self.box.low < w) & (w < self.box.high)
        return 4 / 3 * float(np.linalg.norm((self.gradient(w) - narrower)[free]))

    def narrow(self) -> None:
        self.width /= 10
        self.cache.clear()

    def widths(self, w: np.ndarray) -> np.ndarray:
        """The width of the finite difference along each coordinate."""
        relative = SPSA_WIDTH / self.batches**SPSA_DECAY if self.noisy else self.width
        return np.maximum(np.abs(w), 1) * relative

    def sample(self, w: np.ndarray, count: int) -> tuple[np.ndarray, float]:
        """The mean of fresh gradients, and the standard error of its norm. An exact one is taken once."""
        if not self.noisy:
            return self.gradient(w), 0.0
        draws = np.array([self.evaluate(w, "gradient")["gradient"] for _ in range(count)])
        return draws.mean(axis=0), math.sqrt(draws.var(axis=0, ddof=1).sum() / count)

    def cached(self, w: np.ndarray, what: str) -> Any:
        facts = self.cache.pop(id(w), None) or {"point": w}  # holding the point keeps its id from reuse
        if what not in facts:
            facts |= self.evaluate(w, what)
        self.cache[id(w)] = facts
        if len(self.cache) > CACHED_POINTS:
            del self.cache[next(iter(self.cache))]
        return facts[what]

    def evaluate(self, w: np.ndarray, what: str) -> dict[str, Any]:
        if self.jac is True:
            self.calls["jac"] += 1
            both = self.call("fun", self.fun, w)
            both = (both, both) if both is OverflowError else both
            if not (isinstance(both, tuple | list) and len(both) == 2):
                raise InputError("with jac=True, fun must return a pair: the value and the gradient")
            value = float(check_returned("fun", both[0], ()))
            return {"value": value, "gradient": check_returned("the gradient from fun", both[1], w.shape)}
        if what == "value":
            return {what: self.fresh_value(w)}
        if self.jac:
            return {what: check_returned("jac", self.call("jac", self.jac, w), w.shape)}
        if self.noisy:
            return {what: differences.simultaneous(self.fresh_value, w, self.widths(w), self.box, self.random)}
        gradient = differences.central(self.fresh_value, w, self.widths(w), self.box)
        if self.in_float32 and self.width == differences.FLOAT64_WIDTH:
            self.width = differences.FLOAT32_WIDTH
            return self.evaluate(w, what)
        return {what: gradient}

    def fresh_value(self, w: np.ndarray) -> float:
        value = float(check_returned("fun", self.call("fun", self.fun, w), ()))
        if self.in_float32 and math.isfinite(value) and float(np.float32(value)) != value:
            self.width = differences.FLOAT64_WIDTH
            self.in_float32 = False
        return value

    def call(self, name: str, function: Callable[..., Any], w: np.ndarray) -> Any:
        self.calls[name] += 1
        try:
            return function(w.copy(), *self.args)
        except OverflowError:  # math.exp raises where numpy.exp gives infinity, and a trial step may go there
            return OverflowError


def check_returned(name: str, answer: Any, shape: tuple[int, ...]) -> np.ndarray:
    """A private copy of what a caller's function returned."""
    if answer is OverflowError:
        return np.full(shape, math.inf)
    array = np.asarray(answer)
    real = array.dtype.kind in "biuf"
    if not real or array.size != math.prod(shape):
        wanted = f"real numbers of shape {shape}" if shape else "one real number"
        found = f"shape {array.shape}" if real else repr(answer)
        raise InputError(f"{name} must give {wanted}, not {found}")
    return array.astype(np.float64).reshape(shape)
