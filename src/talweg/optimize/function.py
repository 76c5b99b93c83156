"""A caller's own function as an objective: checked, counted, and never asked the same thing twice running."""

import contextlib
import math
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from talweg.errors import InputError
from talweg.maths import differences
from talweg.maths.constraints import Box, Constraint
from talweg.maths.elementary import EPSILON, Value
from talweg.maths.objective import Objective

#: A step looks at no more than the old point, the new one, a lookahead and a mean.
CACHED_POINTS = 4
#: Differences much narrower than this would be lost in the rounding of the point itself.
MIN_WIDTH = 1e-10
#: Two finite-difference gradients can disagree by this many times their resolution from rounding alone.
RESOLUTION_MARGIN = 8
#: A float32 has 29 bits fewer than a float64.
FLOAT32_ULPS = 2**29
#: SPSA's relative widths are SPSA_WIDTH/k^SPSA_DECAY. They start wide to rise above noise, and the power is Spall's.
SPSA_WIDTH = 0.2
SPSA_DECAY = 0.101
#: A coordinate's unit changes by this factor at a time, and at most so often, which reaches 1e±30.
UNIT_FACTOR, MAX_UNIT_CHANGES = 100.0, 15
#: A difference is too wide if its second-order term is more than these fractions of the value and of its first.
MAX_BEND, MAX_BEND_SHARE = 1e-3, 0.1
#: A difference within the first fraction of the value is mostly rounding, and is widened until it reaches the second.
LOST_CHANGE, CLEAR_CHANGE = 1e-13, 1e-10
#: Widths are tuned in steps of this factor, at most so many each way. A step changes truncation 16 times.
TUNING_FACTOR, MAX_NARROWINGS, MAX_WIDENINGS = 4.0, 10, 3
#: A difference may reach across its coordinate's whole scale if it is this many times wider than that would make it.
MAX_EXCESS = 1e3
#: A difference that straddles a dip narrows by this factor at a time, down to so many units in the point's last place.
DIP_FACTOR, MIN_DIP_ULPS = 10.0, 64
#: The imaginary step. Nothing is subtracted, so it can be far below any unit.
COMPLEX_STEP = 1e-100


class Function(Objective):
    """The arguments are those of `minimize`. Without `jac`, gradients come from finite differences."""

    def __init__(
        self,
        fun: Callable[..., Any],
        args: tuple[Any, ...] = (),
        jac: Callable[..., Any] | bool | str | None = None,
        domain: Constraint | None = None,
        noisy: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.fun = fun
        self.args = args
        self.jac: Any = None if jac in ("2-point", "3-point") else jac
        #: From a point to its Hessian, if the caller gave any form of that.
        self.hess: Callable[[np.ndarray], np.ndarray] | None = None
        self.domain = domain
        self.composite = domain is not None
        self.noisy = noisy
        self.box = domain if isinstance(domain, Box) else Box()
        #: Whether there is no constraint but bounds.
        self.in_box = domain is None or self.box is domain
        self.random = np.random.default_rng(random_state)
        self.calls: Counter[str] = Counter()
        self.batches = 1
        #: The value and the gradient at recent points, by identity, with the most recently used last.
        self.cache: dict[int, dict[str, Any]] = {}
        #: The relative width of central differences.
        self.width = differences.FLOAT64_WIDTH
        #: What each width is relative to where the coordinate itself is smaller.
        self.units = np.ones(())
        #: A further factor on each width, and the error of each difference, once `tune_widths` has measured them.
        self.stretch: Value = 1.0
        self.difference_errors: Value = 0.0
        #: Whether every value so far fits a float32, in which the function may then be computing.
        self.in_float32 = True

    @property
    def precision(self) -> float:
        """The relative rounding of a value."""
        return EPSILON * (FLOAT32_ULPS if self.in_float32 else 1)

    def value(self, w: np.ndarray) -> float:
        return self.cached(w, "value")

    def gradient(self, w: np.ndarray) -> np.ndarray:
        return self.cached(w, "gradient")

    def hessian(self, w: np.ndarray) -> np.ndarray:
        assert self.hess is not None
        return self.hess(w)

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

    def blocked(self, w: np.ndarray, g: np.ndarray, margin: Value) -> np.ndarray:
        """Which coordinates are within this margin of the bound that lies downhill."""
        at_low, at_high = w - self.box.low <= margin, self.box.high - w <= margin
        return np.where(g > 0, at_low, np.where(g < 0, at_high, at_low & at_high))

    def resolution(self, w: np.ndarray) -> float:
        """The size of gradient that differences can lose altogether in the rounding of the values."""
        return float(np.linalg.norm(self.resolutions(w)))

    def resolutions(self, w: np.ndarray) -> np.ndarray:
        if self.jac or self.noisy:
            return np.zeros_like(w)
        rounding = math.ulp(self.value(w)) * (FLOAT32_ULPS if self.in_float32 else 1)
        inverse_widths = np.where(self.box.low < self.box.high, 1 / self.widths(w), 0.0)
        return rounding / 4 * inverse_widths  # half a unit in the last place, over two widths

    def truncations(self, w: np.ndarray) -> np.ndarray:
        """How far its width has moved each difference, beyond rounding. That error grows as the width squared."""
        if self.jac or self.noisy or self.width < MIN_WIDTH:
            return np.zeros_like(w)
        narrower = differences.central(self.fresh_value, w, self.widths(w) / 2, self.box)
        free = (self.box.low < w) & (w < self.box.high)
        return free * np.maximum(
            4 / 3 * np.abs(self.gradient(w) - narrower) - RESOLUTION_MARGIN * self.resolutions(w), 0
        )

    def shrink_units(self, w: np.ndarray) -> None:
        """Narrow each difference that reaches across the function's whole shape, as in a parameter of tiny units."""
        self.units = np.ones_like(w)
        here = math.nan if self.jac or self.noisy else self.value(w)
        for j in range(w.size if math.isfinite(here) and here else 0):
            for _ in range(MAX_UNIT_CHANGES):
                if abs(w.flat[j]) >= self.units.flat[j]:
                    break
                down, up = self.changes(w, j)
                if abs(up + down) <= max(MAX_BEND * abs(here), MAX_BEND_SHARE * abs(up - down)) < math.inf:
                    break
                self.units.flat[j] /= UNIT_FACTOR

    def grow_units(self, w: np.ndarray) -> bool:
        """Widen each difference that is lost in rounding, as in a parameter of huge units. True if any was."""
        if self.jac or self.noisy:
            return False
        before, size = self.units.copy(), abs(self.value(w))
        lost = (np.abs(self.gradient(w)) * self.widths(w) <= LOST_CHANGE * size) & (before <= 1)
        for j in np.flatnonzero(lost).tolist():
            if not np.abs(self.changes(w, j)).max() <= LOST_CHANGE * size:
                continue
            change = 0.0
            with contextlib.suppress(ValueError, ArithmeticError):  # so far out, the function need not be defined
                for _ in range(MAX_UNIT_CHANGES):
                    self.units.flat[j] = UNIT_FACTOR * max(self.units.flat[j], abs(w.flat[j]))
                    if not (change := np.abs(self.changes(w, j)).max()) <= CLEAR_CHANGE * size:
                        break
            if not CLEAR_CHANGE * size < change < math.inf:  # the function does not depend on it
                self.units.flat[j] = before.flat[j]
        if grown := not np.array_equal(self.units, before):
            self.cache.clear()
        return grown

    def narrow_into_dips(self, w: np.ndarray, clear: float) -> np.ndarray | None:
        """Narrow each difference that steps over a slope, as for a peak a few seconds wide at a Unix time.

        Returns a point on such a slope that is lower by more than `clear`, or None if there is none.
        """
        if self.jac or self.noisy:
            return None
        shares, lower = np.ones_like(w), None
        for j in range(w.size):
            if share := self.hidden_slope(w, j, clear):
                shares.flat[j], lower = abs(share) / DIP_FACTOR, w.copy()
                lower.flat[j] += share * self.widths(w).flat[j]
        if lower is None:
            return None
        self.stretch = self.stretch * shares
        self.cache.clear()
        return self.box.project(lower)

    def hidden_slope(self, w: np.ndarray, j: int, clear: float) -> float:
        """The share of a width, signed downhill, within which coordinate j falls in a straight line.

        It is zero if the gradient shows at least half of that fall, or if the fall is not more than `clear`.
        """
        share, least = 1.0, DIP_FACTOR * MIN_DIP_ULPS * math.ulp(w.flat[j]) / self.widths(w).flat[j]
        while share > max(least, EPSILON):
            down, up = self.changes(w, j, share)
            if abs(up) + abs(down) <= clear:
                break
            straight, falls = abs(up + down) <= MAX_BEND_SHARE * abs(up - down) < math.inf, min(up, down) < -clear
            if straight and (share == 1 or not falls):
                break
            if falls and (straight or not (up and down)):  # on a bound there is only one side
                near_down, near_up = self.changes(w, j, share / DIP_FACTOR)  # noise does not shrink with the move
                if abs(DIP_FACTOR * (near_up - near_down) / (up - down) - 1) <= MAX_BEND_SHARE:
                    downhill = share if up < down else -share
                    expected = self.gradient(w).flat[j] * downhill * self.widths(w).flat[j]
                    return downhill if expected > min(up, down) / 2 else 0.0
            share /= DIP_FACTOR
        return 0.0

    def changes(self, w: np.ndarray, j: int, share: float = 1.0) -> list[float]:
        """How the value changes this share of a width down coordinate j, and as far up."""
        move = np.zeros_like(w)
        move.flat[j] = share * self.widths(w).flat[j]
        return [self.fresh_value(self.box.project(w + side * move)) - self.value(w) for side in (-1, 1)]

    def tune_widths(self, w: np.ndarray) -> None:
        """Give each difference the width at which it agrees best with a narrower one.

        Too wide, they differ by truncation, and too narrow by rounding, which may be far above one unit in the last
        place. A width changes only for a clear gain, since the second is a matter of chance.
        """
        if self.jac or self.noisy:
            return
        widths, resolutions = self.widths(w), self.resolutions(w)
        gradients = {0: self.gradient(w)}

        def error(k: int) -> np.ndarray:
            for each in {k, k - 1} - gradients.keys():
                gradients[each] = differences.central(self.fresh_value, w, widths * TUNING_FACTOR**each, self.box)
            found = np.abs(gradients[k] - gradients[k - 1]) + resolutions / TUNING_FACTOR ** (k - 1)
            return np.where(np.isfinite(found) & (widths * TUNING_FACTOR**k >= MIN_WIDTH * np.abs(w)), found, math.inf)

        best, least = np.zeros(w.shape), error(0)
        for sign, limit, gain in ((-1, MAX_NARROWINGS, TUNING_FACTOR), (1, MAX_WIDENINGS, TUNING_FACTOR / 2)):
            going = (best == 0) & (sign < 0 or self.stretch < TUNING_FACTOR**MAX_WIDENINGS)
            for k in range(sign, sign * (limit + 1), sign):
                if not going.any():
                    break
                going &= error(k) < least / gain
                best, least = np.where(going, k, best), np.where(going, error(k), least)
        self.stretch = self.stretch * TUNING_FACTOR**best
        self.difference_errors = np.where(np.isfinite(least), least, 0.0)
        if best.any():
            self.cache.clear()

    def narrow_to_point(self, w: np.ndarray) -> bool:
        """Narrow the differences that are wider than a share of their own nonzero coordinate. True if any was."""
        excess = np.divide(self.widths(w), self.width * np.abs(w), out=np.ones_like(w), where=w != 0)
        wide = excess > MAX_EXCESS
        if wide.any():
            self.units, self.stretch = np.where(wide, np.abs(w), self.units), np.where(wide, 1.0, self.stretch)
            self.cache.clear()
        return bool(wide.any())

    def narrow(self) -> None:
        self.width /= 10
        self.cache.clear()

    def widths(self, w: np.ndarray) -> np.ndarray:
        """The width of the finite difference along each coordinate."""
        relative = SPSA_WIDTH / self.batches**SPSA_DECAY if self.noisy else self.width
        return np.maximum(np.abs(w), self.units) * relative * self.stretch

    def sample(self, w: np.ndarray, count: int) -> tuple[np.ndarray, float]:
        """The mean of fresh gradients, and the standard error of its norm. An exact one is taken once."""
        if not self.noisy:
            return self.gradient(w), 0.0
        draws = self.draws(w, count)
        return draws.mean(axis=0), math.sqrt(draws.var(axis=0, ddof=1).sum() / count)

    def draws(self, w: np.ndarray, count: int) -> np.ndarray:
        """Fresh gradients, along a new first axis."""
        return np.array([self.evaluate(w, "gradient")["gradient"] for _ in range(count)])

    def cached(self, w: np.ndarray, what: str) -> Any:
        facts = self.cache.pop(id(w), None) or {"point": w}  # holding the point keeps its id from reuse
        if what not in facts:
            facts |= self.evaluate(w, what)
        self.cache[id(w)] = facts
        if len(self.cache) > CACHED_POINTS:
            del self.cache[next(iter(self.cache))]
        return facts[what]

    def forget_all_but(self, w: np.ndarray) -> None:
        self.cache = {key: facts for key, facts in self.cache.items() if key == id(w)}

    def evaluate(self, w: np.ndarray, what: str) -> dict[str, Any]:
        if self.jac is True:
            self.calls["jac"] += 1
            both = self.call("fun", self.fun, w)
            both = (both, both) if both is OverflowError else both
            if not (isinstance(both, tuple | list) and len(both) == 2):
                raise InputError("with jac=True, fun must return a pair: the value and the gradient")
            value = self.checked_value(both[0])
            return {"value": value, "gradient": check_returned("the gradient from fun", both[1], w.shape)}
        if what == "value":
            return {what: self.fresh_value(w)}
        if self.jac == "cs":
            steps = (1j * COMPLEX_STEP * (np.arange(w.size) == j).reshape(w.shape) for j in range(w.size))
            slopes = [self.imaginary_value(w + step) / COMPLEX_STEP for step in steps]
            return {what: np.reshape(slopes, w.shape)}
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
        if self.jac is True:
            return self.evaluate(w, "value")["value"]
        return self.checked_value(self.call("fun", self.fun, w))

    def checked_value(self, answer: Any) -> float:
        value = float(check_returned("fun", answer, ()))
        if self.in_float32 and math.isfinite(value) and float(np.float32(value)) != value:
            self.width = differences.FLOAT64_WIDTH
            self.in_float32 = False
        return value

    def imaginary_value(self, z: np.ndarray) -> float:
        value = self.call("fun", self.fun, z)
        if value is OverflowError:
            return math.inf
        if not np.iscomplexobj(value):
            raise InputError('with jac="cs", fun must take complex numbers and return one')
        return float(check_returned("fun", np.imag(value), ()))

    def call(self, name: str, function: Callable[..., Any], w: np.ndarray, *vectors: np.ndarray) -> Any:
        self.calls[name] += 1
        try:
            return function(w.copy(), *vectors, *self.args)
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
