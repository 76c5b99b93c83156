"""The objective and its minimum in extended precision, with none of Talweg's mathematics.

Scores are sums of exact products, so they are right to the last digit however much cancels. The rest is in NumPy's
long double, which on x86-64 and on Arm Linux has at least three digits more than a float64.
"""

import numpy as np
from awkward_problems import DELTA, POWER, QUANTILE, THETA, Awkward

LONG = np.longdouble
#: The widths to which kinks are smoothed, and the weights of the barrier at the bounds, one after another.
WIDTHS = 10.0 ** -np.arange(0, 18, 1.5)
MAX_STEPS = 40


def exact_product(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """A @ B for float64 matrices. Halves of 26 bits multiply exactly, and the rounding of each sum is kept."""
    total, lost = np.zeros((2, len(A), B.shape[1]), LONG)
    for a, b in ((a, b) for a in _halves(A) for b in _halves(B)):
        for j in range(A.shape[1]):
            term = a[:, j, None] * b[j]
            new = total + term
            absorbed = new - total
            lost += (total - (new - absorbed)) + (term - absorbed)
            total = new
    return total + lost


def _halves(A: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scaled = A * (2.0**27 + 1)
    high = scaled - (scaled - A)
    return high.astype(LONG), (A - high).astype(LONG)


def derivatives(loss: str, y: np.ndarray, z: np.ndarray, width: float) -> tuple[np.ndarray, ...]:
    """Each row's value, slope and curvature, with any kink smoothed over `width`. Softmax gives its probabilities."""
    if loss == "softmax":
        own = np.eye(z.shape[1])[y.astype(int)]
        margins = z - (z * own).sum(axis=1, keepdims=True)
        value = np.logaddexp.reduce(margins, axis=1)
        p = np.exp(margins - value[:, None])
        return value, p * (1 - own) + own * np.expm1(-value)[:, None], p
    value, slope, curvature = _scalar(loss, y, z[:, 0], width)
    return value, slope[:, None], curvature[:, None]


def _scalar(loss: str, y: np.ndarray, z: np.ndarray, width: float) -> tuple[np.ndarray, ...]:
    sign, r = 2 * y - 1, z - y
    if loss == "squared":
        return r * r / 2, r, np.ones_like(r)
    if loss == "logistic":
        wrong = np.exp(-np.logaddexp(0, sign * z))
        return np.logaddexp(0, -sign * z), -sign * wrong, wrong * np.exp(-np.logaddexp(0, -sign * z))
    if loss == "quantile":
        value, slope, curvature = _ramp(r, width)
        return value - QUANTILE * r, slope - QUANTILE, curvature
    if loss in ("hinge", "squared_hinge"):
        value, slope, curvature = _ramp(1 - sign * z, width)
        if loss == "hinge":
            return value, -sign * slope, curvature
        return value**2, -2 * sign * value * slope, 2 * (slope**2 + value * curvature)
    if loss == "huber":
        slope = np.clip(r, -DELTA, DELTA)
        return slope * (r - slope / 2), slope, np.where(abs(r) <= DELTA, 1, width * DELTA / np.maximum(abs(r), DELTA))
    mean, t = np.exp(z), z - np.log(np.where(y > 0, y, 1))
    if loss == "poisson":
        return np.where(y > 0, y * _remainder(t), mean), mean - y, mean
    if loss == "gamma":
        return _remainder(-t), -np.expm1(-t), np.exp(-t)
    if loss == "tweedie":
        a, b = 2 - POWER, POWER - 1
        value = np.where(y > 0, y**a * (_remainder(a * t) / a + _remainder(-b * t) / b), mean**a / a)
        return value, mean**a - y / mean**b, a * mean**a + b * y / mean**b
    share = y / (y + THETA)
    positive = np.log1p(share * _remainder((1 - share) * t) + (1 - share) * _remainder(-share * t))
    far = np.logaddexp(np.log(share) + (1 - share) * t, np.log1p(-share) - share * t)  # where that would overflow
    positive = np.where(abs(t) < 100, positive, far)
    value = (y + THETA) * np.where(y > 0, positive, np.logaddexp(0, z - np.log(LONG(THETA))))
    return value, THETA * (mean - y) / (mean + THETA), THETA * mean * (y + THETA) / (mean + THETA) ** 2


def _remainder(t: np.ndarray) -> np.ndarray:
    """eᵗ − 1 − t"""
    series = t * t / 2 * (1 + t / 3 * (1 + t / 4 * (1 + t / 5 * (1 + t / 6 * (1 + t / 7)))))
    return np.where(abs(t) < 2e-3, series, np.expm1(t) - t)


def _ramp(r: np.ndarray, width: float) -> tuple[np.ndarray, ...]:
    """max(r, 0), as (r + √(r² + width²))/2."""
    if not width:
        return np.maximum(r, 0), 0 * r, 0 * r
    radius = np.sqrt(r * r + width**2)
    value = np.where(r > 0, (r + radius) / 2, width**2 / (2 * (radius + abs(r))))
    return value, value / radius, width**2 / (2 * radius**3)


class Reference:
    """Coefficients have a column for each score. Their last row is the intercept, if there is one."""

    def __init__(self, problem: Awkward) -> None:
        options, (n, d) = problem.options, problem.X.shape
        self.loss, self.y = problem.loss, problem.y.astype(LONG)
        self.outputs = 3 if problem.loss == "softmax" else 1
        self.X = np.column_stack([problem.X, np.ones(n)]) if options["fit_intercept"] else problem.X
        self.offset = 0 if problem.offset is None else problem.offset.reshape(n, -1)
        weight = np.ones(n, LONG) if problem.weight is None else problem.weight.astype(LONG)
        self.s = weight / weight.sum()
        scale = np.ones(d, LONG)
        if options["standardize"]:
            moved = problem.X.astype(LONG) - problem.X[self.s.argmax()]
            variance = self.s @ (moved - self.s @ moved) ** 2
            scale = np.sqrt(np.where(variance > 0, variance, 1))
        groups = options.get("groups", np.arange(d))
        members = np.unique(groups)[:, None] == groups
        strength = options["alpha"] * np.asarray(options.get("penalty_factor", np.ones(len(members))), LONG) @ members
        free = (0, self.X.shape[1] - d)
        self.members = np.pad(members, ((0, 0), free)).astype(LONG)
        self.l1 = np.pad(
            strength * options["l1_ratio"] * scale * np.sqrt(members.sum(axis=1) @ members, dtype=LONG), free
        )
        self.l2 = np.pad(strength * (1 - options["l1_ratio"]) * scale**2, free)
        low, high = options.get("bounds", (np.full(d, -np.inf), np.full(d, np.inf)))
        self.low = np.pad(low, free, constant_values=-np.inf)[:, None]
        self.high = np.pad(high, free, constant_values=np.inf)[:, None]

    def objective(self, coef: np.ndarray, intercept: np.ndarray | float) -> float:
        """F at a model's coefficients, or infinity if they break a bound."""
        w = np.column_stack([np.atleast_2d(coef), np.atleast_1d(intercept)]).T[: self.X.shape[1]]
        if (w < self.low).any() or (w > self.high).any():
            return np.inf
        return self._value(exact_product(self.X, w), w.astype(LONG), 0.0)

    def optimum(self) -> float:
        """F where a barrier method ends. It is never below the minimum, so a gap that falls short of it is false."""
        T = self._whitening()
        Z = exact_product(self.X, T)
        T = T.astype(LONG)
        # A start strictly within the bounds, at which no score is large.
        step = 1e-3 / (np.abs(self.X).max(axis=0)[:, None] + 1e-8)
        start = np.clip(0.0, self.low + np.minimum(step, -self.low + step), self.high - step)
        start = np.where((self.low < 0) & (self.high > 0), 0.0, start).repeat(self.outputs, axis=1)
        z, w = exact_product(self.X, start), start.astype(LONG)
        u, best = np.zeros(w.shape, LONG), np.inf
        for width in WIDTHS:
            for _ in range(MAX_STEPS):
                here = z + Z @ u, w + T @ u
                direction, decrease = self._newton_step(Z, T, *here, width)
                before = self._value(*here, width)
                length = self._step_length(here, (Z @ direction, T @ direction), width, before, decrease)
                u = u + length * direction
                if not (length and decrease > max(1e-19 * abs(before), width * min(abs(before), 0.1))):
                    break
            # The barrier can push all classes far along a shift that they share, where even a long double rounds.
            slopes = derivatives(self.loss, self.y, z + Z @ u + self.offset, width)[1]
            rounding = np.finfo(LONG).eps * self.s @ (abs(slopes) * (abs(z) + abs(Z) @ abs(u))).sum(axis=1)
            best = min(best, self._value(z + Z @ u, w + T @ u, 0.0) + rounding)
        return best

    def _whitening(self) -> np.ndarray:
        """T such that the weighted columns of XT, with the penalty's rows below them, are nearly orthonormal."""
        stiffness = self.l2 + self.l1**2 + 1e-30 * (self.s @ self.X**2) + 1e-100
        rows = np.vstack([np.sqrt(self.s)[:, None] * self.X, np.diag(np.sqrt(stiffness))]).astype(float)
        return np.linalg.inv(np.linalg.qr(rows, mode="r"))

    def _value(self, z: np.ndarray, w: np.ndarray, width: float) -> float:
        value = self.s @ derivatives(self.loss, self.y, z + self.offset, width)[0] + (self.l2 @ w**2).sum() / 2
        value += (np.sqrt(self.members @ (self.l1[:, None] * w) ** 2 + width**2) - width).sum()
        room = np.concatenate([w - self.low, self.high - w])
        if width:
            value -= width * np.log(np.maximum(room[np.isfinite(room)], 0)).sum()
        return np.inf if np.isnan(value) or (room < 0).any() else value

    def _newton_step(self, Z: np.ndarray, T: np.ndarray, z: np.ndarray, w: np.ndarray, width: float) -> tuple:
        _, slope, curvature = derivatives(self.loss, self.y, z + self.offset, width)
        K, p, squares = self.outputs, len(T), self.l1[:, None] ** 2
        lengths = self.members.T @ np.sqrt(self.members @ (squares * w**2) + width**2) + (squares == 0)
        below, above = 1 / (w - self.low), 1 / (self.high - w)
        pull = squares * w / lengths
        gradient = Z.T @ (self.s[:, None] * slope) + T.T @ (self.l2[:, None] * w + pull + width * (above - below))
        diagonal = self.l2[:, None] + squares / lengths + width * (below**2 + above**2)
        hessian = np.zeros((p, K, p, K), LONG)
        for k in range(K):
            radial = self.members.T @ self.members * np.outer(pull[:, k], pull[:, k] / lengths[:, k])
            hessian[:, k, :, k] = T.T @ (np.diag(diagonal[:, k]) - radial) @ T
            for m in range(K):
                omega = curvature[:, k] * ((k == m) - curvature[:, m] if K > 1 else 1)
                hessian[:, k, :, m] += Z.T * (self.s * omega) @ Z
        if K > 1:  # softmax ignores a shift of all the classes, and a large one would cost digits
            hessian += 1e-12 * np.eye(p)[:, None, :, None]
        direction = _solve(hessian.reshape(p * K, p * K), -gradient.ravel()).reshape(p, K)
        return direction, -(gradient * direction).sum()

    def _step_length(self, here: tuple, change: tuple, width: float, before: float, decrease: float) -> float:
        for length in 0.25 ** np.arange(40):
            value = self._value(here[0] + length * change[0], here[1] + length * change[1], width)
            if value <= before - 0.1 * length * decrease:
                return length
        return 0.0


def _solve(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Gauss-Jordan elimination, since LAPACK has no long doubles. A trace on the diagonal keeps it regular."""
    scale = 1 / np.sqrt(np.abs(matrix.diagonal()) + 1e-300)
    system = np.column_stack([matrix * scale * scale[:, None] + 1e-17 * np.eye(len(right)), scale * right])
    for j in range(len(right)):
        row = system[j] / max(system[j, j], 1e-18)
        system -= system[:, j, None] * row
        system[j] = row
    return np.nan_to_num(scale * system[:, -1])
