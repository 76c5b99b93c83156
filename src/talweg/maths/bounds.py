"""What the theorems promise, as functions. Counts of steps may be arrays.

L is `smoothness`, m is `strong_convexity`, κ = L/m, D is `distance` from the start to the optimum, G is
`lipschitz`, a bound on the norm of a gradient, η is `rate`, and k is `steps`.
"""

import math

import numpy as np

from talweg.errors import InputError
from talweg.maths.elementary import Value


def gradient_descent_bound(steps: Value, rate: float, distance: float) -> Value:
    """f − f* ≤ D²/(2ηk), for a convex function and η ≤ 1/L.

    >>> float(gradient_descent_bound(10, rate=0.5, distance=1))
    0.1
    """
    return distance**2 / (2 * rate * np.asarray(steps))


def gradient_descent_factor(condition_number: float) -> float:
    """‖w − w*‖ shrinks by at least (κ − 1)/(κ + 1) in each step at η = 2/(L + m)."""
    if not condition_number >= 1:
        raise InputError(f"a condition number is 1 or more, not {condition_number!r}")
    return 1 - 2 / (condition_number + 1)


def strongly_convex_bound(steps: Value, smoothness: float, strong_convexity: float, distance: float) -> Value:
    """f − f* ≤ (L/2) D² exp(−4k/(κ + 1)), for gradient descent at η = 2/(L + m)."""
    decay = 4 * strong_convexity / (smoothness + strong_convexity)
    return smoothness / 2 * distance**2 * np.exp(-decay * np.asarray(steps))


def heavy_ball_factor(condition_number: float) -> float:
    """On a quadratic, with Polyak's tuning, ‖w − w*‖ in the end shrinks by (√κ − 1)/(√κ + 1) a step."""
    return gradient_descent_factor(math.sqrt(condition_number) if condition_number > 1 else condition_number)


def nesterov_bound(steps: Value, smoothness: float, distance: float) -> Value:
    """f − f* ≤ 2LD²/k², for a convex function."""
    return 2 * smoothness * distance**2 / np.square(steps, dtype=float)


def nesterov_strongly_convex_bound(steps: Value, smoothness: float, strong_convexity: float, distance: float) -> Value:
    """f − f* ≤ ((L + m)/2) D² exp(−k/√κ), at the constant momentum (√κ − 1)/(√κ + 1)."""
    decay = math.sqrt(strong_convexity / smoothness)
    return (smoothness + strong_convexity) / 2 * distance**2 * np.exp(-decay * np.asarray(steps))


def lower_bound(steps: Value, smoothness: float, distance: float) -> Value:
    """On `worst_quadratic`, no method that stays in the span of its gradients beats 3LD²/(32(k + 1)²)."""
    return 3 * smoothness * distance**2 / (32 * (np.asarray(steps) + 1.0) ** 2)


def worst_quadratic(steps: int, smoothness: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """H and b of Nesterov's wᵀHw/2 − bᵀw in 2k + 1 dimensions, on which `lower_bound` holds from w = 0."""
    d = 2 * steps + 1
    return smoothness / 4 * (2 * np.eye(d) - np.eye(d, k=1) - np.eye(d, k=-1)), smoothness / 4 * np.eye(d)[0]


def subgradient_bound(steps: Value, lipschitz: float, distance: float) -> Value:
    """f − f* ≤ DG/√k for the mean of the points, at η = D/(G√k) with k fixed in advance."""
    return distance * lipschitz / np.sqrt(steps)


def subgradient_strongly_convex_bound(steps: Value, lipschitz: float, strong_convexity: float) -> Value:
    """f − f* ≤ 2G²/(m(k + 1)) for the mean with weights k, at ηₖ = 2/(m(k + 1))."""
    return 2 * lipschitz**2 / (strong_convexity * (np.asarray(steps) + 1.0))


def sgd_bound(
    steps: Value, rate: float, strong_convexity: float, growth: float, noise: float, distance: float
) -> Value:
    """E‖w − w*‖² ≤ (1 − 2mη + η²M²)ᵏD² + ηB²/(2m − ηM²), at a constant η < 2m/M².

    M is `growth` and B is `noise`, such that E‖g‖² ≤ M²‖w − w*‖² + B².
    """
    margin = 2 * strong_convexity - rate * growth**2
    if not (rate > 0 and margin > 0):
        raise InputError(f"rate must lie between 0 and 2m/M² = {2 * strong_convexity / growth**2:g}, not {rate!r}")
    return (1 - rate * margin) ** np.asarray(steps) * distance**2 + rate * noise**2 / margin


def adagrad_regret_bound(gradients: Value, width: float) -> float:
    """Regret ≤ √2 D∞ Σⱼ√Gⱼ at η = D∞/√2, given a row of `gradients` per round and the set's `width` D∞."""
    return math.sqrt(2) * width * float(np.sqrt(np.square(gradients).sum(axis=0)).sum())


def adam_step_bound(rate: float, beta1: float = 0.9, beta2: float = 0.999) -> float:
    """In a long run no step of Adam exceeds η(1 − β₁)/√((1 − β₂)(1 − β₁²/β₂)), which growing gradients reach.

    >>> round(adam_step_bound(1.0), 2)
    7.27
    """
    return rate * (1 - beta1) / math.sqrt((1 - beta2) * (1 - beta1**2 / beta2)) if beta1**2 < beta2 else math.inf


def amsgrad_regret_bound(gradients: Value, width: float, rate: float, beta2: float = 0.999) -> float:
    """Regret ≤ D∞²√T Σⱼ√uⱼ/(2η) + Σₜ Σⱼ ηgₜⱼ²/(2√(tuₜⱼ)), where uₜ is the largest v up to round t.

    It holds for AMSGrad with β₁ = ε = 0 at ηₜ = η/√(t(1 − β₂ᵗ)), whose second factor cancels the correction
    for bias. Adam itself has no such bound.
    """
    g = np.asarray(gradients, dtype=float)
    square = largest = np.zeros(g.shape[1:])
    total = 0.0
    for t, each in enumerate(g, 1):
        square = beta2 * square + (1 - beta2) * each**2
        largest = np.maximum(largest, square)
        total += rate / math.sqrt(t) * np.sum(each**2 / np.sqrt(np.where(largest > 0, largest, 1.0))) / 2
    return float(total + width**2 * math.sqrt(len(g)) * np.sqrt(largest).sum() / (2 * rate))


def online_gradient_regret_bound(rounds: Value, lipschitz: float, diameter: float) -> Value:
    """Regret ≤ 1.5 DG√T at ηₜ = D/(G√t), where D is the set's `diameter`."""
    return 1.5 * diameter * lipschitz * np.sqrt(rounds)


def hedge_regret_bound(rounds: Value, n_experts: int, rate: float) -> Value:
    """Regret ≤ ln n/η + ηT/8, for weights in proportion to exp(−η × total loss) and losses in [0, 1]."""
    return math.log(n_experts) / rate + rate * np.asarray(rounds) / 8


def weighted_majority_bound(best_loss: Value, n_experts: int, beta: float) -> Value:
    """Expected loss ≤ ln n/(1 − β) + (2 − β) × the best expert's, when a mistake multiplies a weight by β."""
    if not 0.5 <= beta < 1:
        raise InputError(f"beta must be at least 0.5 and below 1, not {beta!r}")
    return math.log(n_experts) / (1 - beta) + (2 - beta) * np.asarray(best_loss)


def weighted_majority_regret_bound(rounds: Value, n_experts: int) -> Value:
    """Regret ≤ 2√(T ln n) at β = max(1/2, 1 − √(ln n/T))."""
    return 2 * np.sqrt(np.asarray(rounds) * math.log(n_experts))
