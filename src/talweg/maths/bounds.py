"""Convergence and regret bounds, as functions. Counts of steps may be arrays.

L is `smoothness`, m is `strong_convexity`, κ = L/m, D is `distance` from the start to the optimum, G is
`lipschitz`, a bound on the norm of a gradient, η is `rate`, and k is `steps`.
"""

import math

import numpy as np

from talweg.errors import InputError
from talweg.maths.elementary import Value


def gradient_descent_bound(steps: Value, rate: float, distance: float) -> Value:
    """f − f* ≤ D²/(2ηk), for a convex function and η ≤ 1/L.

    Parameters
    ----------
    steps : int or array_like
        k, the number of steps taken.
    rate : float
        η, the step size.
    distance : float
        D, the distance from the start to the optimum.

    Returns
    -------
    float or ndarray
        The bound, in the shape of `steps`.

    Examples
    --------
    >>> float(gradient_descent_bound(10, rate=0.5, distance=1))
    0.1
    """
    return distance**2 / (2 * rate * np.asarray(steps))


def gradient_descent_factor(condition_number: float) -> float:
    """‖w − w*‖ shrinks by at least (κ − 1)/(κ + 1) in each step at η = 2/(L + m).

    Parameters
    ----------
    condition_number : float
        κ = L/m, which is 1 or more.

    Returns
    -------
    float
        The factor for one step.

    Examples
    --------
    >>> gradient_descent_factor(3)
    0.5
    """
    if not condition_number >= 1:
        raise InputError(f"a condition number is 1 or more, not {condition_number!r}")
    return 1 - 2 / (condition_number + 1)


def strongly_convex_bound(steps: Value, smoothness: float, strong_convexity: float, distance: float) -> Value:
    """f − f* ≤ (L/2) D² exp(−4k/(κ + 1)), for gradient descent at η = 2/(L + m).

    Parameters
    ----------
    steps : int or array_like
        k, the number of steps taken.
    smoothness : float
        L, the Lipschitz constant of the gradient.
    strong_convexity : float
        m, a lower bound on the curvature.
    distance : float
        D, the distance from the start to the optimum.

    Returns
    -------
    float or ndarray
        The bound, in the shape of `steps`.

    Examples
    --------
    >>> round(float(strongly_convex_bound(10, smoothness=9, strong_convexity=1, distance=1)), 4)
    0.0824
    """
    decay = 4 * strong_convexity / (smoothness + strong_convexity)
    return smoothness / 2 * distance**2 * np.exp(-decay * np.asarray(steps))


def heavy_ball_factor(condition_number: float) -> float:
    """On a quadratic, with Polyak's tuning, ‖w − w*‖ in the end shrinks by (√κ − 1)/(√κ + 1) a step.

    Parameters
    ----------
    condition_number : float
        κ = L/m, which is 1 or more.

    Returns
    -------
    float
        The factor for one step.

    Examples
    --------
    >>> heavy_ball_factor(9)
    0.5

    References
    ----------
    Polyak (1964), Some methods of speeding up the convergence of iteration methods.
    """
    return gradient_descent_factor(math.sqrt(condition_number) if condition_number > 1 else condition_number)


def nesterov_bound(steps: Value, smoothness: float, distance: float) -> Value:
    """f − f* ≤ 2LD²/k², for Nesterov's method at η = 1/L on a convex function.

    Parameters
    ----------
    steps : int or array_like
        k, the number of steps taken.
    smoothness : float
        L, the Lipschitz constant of the gradient.
    distance : float
        D, the distance from the start to the optimum.

    Returns
    -------
    float or ndarray
        The bound, in the shape of `steps`.

    Examples
    --------
    >>> float(nesterov_bound(10, smoothness=1, distance=1))
    0.02

    References
    ----------
    Nesterov (1983), A method of solving a convex programming problem with convergence rate O(1/k²).
    """
    return 2 * smoothness * distance**2 / np.square(steps, dtype=float)


def nesterov_strongly_convex_bound(steps: Value, smoothness: float, strong_convexity: float, distance: float) -> Value:
    """f − f* ≤ ((L + m)/2) D² exp(−k/√κ), at the constant momentum (√κ − 1)/(√κ + 1).

    Parameters
    ----------
    steps : int or array_like
        k, the number of steps taken.
    smoothness : float
        L, the Lipschitz constant of the gradient.
    strong_convexity : float
        m, a lower bound on the curvature.
    distance : float
        D, the distance from the start to the optimum.

    Returns
    -------
    float or ndarray
        The bound, in the shape of `steps`.

    Examples
    --------
    >>> round(float(nesterov_strongly_convex_bound(12, smoothness=9, strong_convexity=1, distance=1)), 4)
    0.0916
    """
    decay = math.sqrt(strong_convexity / smoothness)
    return (smoothness + strong_convexity) / 2 * distance**2 * np.exp(-decay * np.asarray(steps))


def lower_bound(steps: Value, smoothness: float, distance: float) -> Value:
    """On `worst_quadratic`, no method that stays in the span of its gradients beats 3LD²/(32(k + 1)²).

    Parameters
    ----------
    steps : int or array_like
        k, the number of steps taken.
    smoothness : float
        L, the Lipschitz constant of the gradient.
    distance : float
        D, the distance from the start to the optimum.

    Returns
    -------
    float or ndarray
        A lower bound on f − f*, in the shape of `steps`.

    Examples
    --------
    >>> float(lower_bound(3, smoothness=32, distance=4))
    3.0
    """
    return 3 * smoothness * distance**2 / (32 * (np.asarray(steps) + 1.0) ** 2)


def worst_quadratic(steps: int, smoothness: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """H and b of Nesterov's wᵀHw/2 − bᵀw in 2k + 1 dimensions, on which `lower_bound` holds from w = 0.

    Parameters
    ----------
    steps : int
        k, the number of steps that the function is to resist.
    smoothness : float, default 1.0
        L, which no eigenvalue of H exceeds.

    Returns
    -------
    H : ndarray of shape (2k + 1, 2k + 1)
        The tridiagonal Hessian.
    b : ndarray of shape (2k + 1,)
        The linear term.

    Examples
    --------
    >>> worst_quadratic(1, smoothness=4)[1]
    array([1., 0., 0.])
    """
    d = 2 * steps + 1
    second_difference = 2 * np.eye(d) - np.eye(d, k=1) - np.eye(d, k=-1)  # its eigenvalues are below 4
    return smoothness / 4 * second_difference, smoothness / 4 * np.eye(d)[0]


def subgradient_bound(steps: Value, lipschitz: float, distance: float) -> Value:
    """f − f* ≤ DG/√k for the mean of the points, at η = D/(G√k) with k fixed in advance.

    Parameters
    ----------
    steps : int or array_like
        k, the number of steps taken.
    lipschitz : float
        G, a bound on the norm of every gradient.
    distance : float
        D, the distance from the start to the optimum.

    Returns
    -------
    float or ndarray
        The bound, in the shape of `steps`.

    Examples
    --------
    >>> float(subgradient_bound(100, lipschitz=2, distance=1))
    0.2

    References
    ----------
    Bubeck (2015), Convex optimization: algorithms and complexity, theorem 3.2.
    """
    return distance * lipschitz / np.sqrt(steps)


def subgradient_strongly_convex_bound(steps: Value, lipschitz: float, strong_convexity: float) -> Value:
    """f − f* ≤ 2G²/(m(k + 1)) for the mean with weights k, at ηₖ = 2/(m(k + 1)).

    Parameters
    ----------
    steps : int or array_like
        k, the number of steps taken.
    lipschitz : float
        G, a bound on the norm of every gradient.
    strong_convexity : float
        m, a lower bound on the curvature.

    Returns
    -------
    float or ndarray
        The bound, in the shape of `steps`.

    Examples
    --------
    >>> float(subgradient_strongly_convex_bound(99, lipschitz=1, strong_convexity=1))
    0.02

    References
    ----------
    Bubeck (2015), Convex optimization: algorithms and complexity, theorem 3.9.
    """
    return 2 * lipschitz**2 / (strong_convexity * (np.asarray(steps) + 1.0))


def sgd_bound(
    steps: Value, rate: float, strong_convexity: float, growth: float, noise: float, distance: float
) -> Value:
    """E‖w − w*‖² ≤ (1 − 2mη + η²M²)ᵏD² + ηB²/(2m − ηM²), at a constant η < 2m/M².

    Parameters
    ----------
    steps : int or array_like
        k, the number of steps taken.
    rate : float
        η, the step size.
    strong_convexity : float
        m, a lower bound on the curvature.
    growth : float
        M, such that E‖g‖² ≤ M²‖w − w*‖² + B².
    noise : float
        B in that inequality.
    distance : float
        D, the distance from the start to the optimum.

    Returns
    -------
    float or ndarray
        The bound, in the shape of `steps`.

    Examples
    --------
    >>> float(sgd_bound(1, rate=0.5, strong_convexity=1, growth=1, noise=0, distance=2))
    1.0
    """
    margin = 2 * strong_convexity - rate * growth**2
    if not (rate > 0 and margin > 0):
        raise InputError(f"rate must lie between 0 and 2m/M² = {2 * strong_convexity / growth**2:g}, not {rate!r}")
    return (1 - rate * margin) ** np.asarray(steps) * distance**2 + rate * noise**2 / margin


def adagrad_regret_bound(gradients: Value, width: float) -> float:
    """Regret ≤ √2 D∞ Σⱼ√Gⱼ, for AdaGrad at η = D∞/√2, where Gⱼ is the sum of coordinate j's squared gradients.

    Parameters
    ----------
    gradients : array_like of shape (T, d)
        The gradient of each round.
    width : float
        D∞, the greatest width of the set along any coordinate.

    Returns
    -------
    float
        The bound after the last round.

    Examples
    --------
    >>> round(adagrad_regret_bound([[3.0], [-4.0]], width=2), 2)
    14.14

    References
    ----------
    Duchi, Hazan and Singer (2011), Adaptive subgradient methods.
    """
    return math.sqrt(2) * width * float(np.sqrt(np.square(gradients).sum(axis=0)).sum())


def adam_step_bound(rate: float, beta1: float = 0.9, beta2: float = 0.999) -> float:
    """In a long run no step of Adam exceeds η(1 − β₁)/√((1 − β₂)(1 − β₁²/β₂)), which growing gradients reach.

    Parameters
    ----------
    rate : float
        η, the step size.
    beta1 : float, default 0.9
        β₁, the decay of the mean gradient, in [0, 1).
    beta2 : float, default 0.999
        β₂, the decay of the mean squared gradient, in [0, 1).

    Returns
    -------
    float
        The bound on the move of one coordinate. It is infinite unless β₁² < β₂.

    Examples
    --------
    >>> round(adam_step_bound(1.0), 2)
    7.27
    """
    if not beta1**2 < beta2:
        return math.inf
    return rate * (1 - beta1) / math.sqrt((1 - beta2) * (1 - beta1**2 / beta2))


def amsgrad_regret_bound(gradients: Value, width: float, rate: float, beta2: float = 0.999) -> float:
    """Regret ≤ D∞²√T Σⱼ√uⱼ/(2η) + Σₜ Σⱼ ηgₜⱼ²/(2√(tuₜⱼ)), where uₜ is the largest v up to round t.

    It holds for AMSGrad with β₁ = ε = 0 at ηₜ = η/√(t(1 − β₂ᵗ)), whose second factor cancels the correction
    for bias. Adam itself has no such bound.

    Parameters
    ----------
    gradients : array_like of shape (T, d)
        The gradient of each round.
    width : float
        D∞, the greatest width of the set along any coordinate.
    rate : float
        η, the scale of the falling rates.
    beta2 : float, default 0.999
        β₂, the decay of the mean squared gradient, in [0, 1).

    Returns
    -------
    float
        The bound after the last round.

    Examples
    --------
    >>> amsgrad_regret_bound([[4.0]], width=3, rate=1, beta2=0.75)
    13.0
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
    """Regret ≤ 1.5 DG√T, for online gradient descent at ηₜ = D/(G√t).

    Parameters
    ----------
    rounds : int or array_like
        T, the number of rounds played.
    lipschitz : float
        G, a bound on the norm of every gradient.
    diameter : float
        D, the diameter of the set.

    Returns
    -------
    float or ndarray
        The bound, in the shape of `rounds`.

    Examples
    --------
    >>> float(online_gradient_regret_bound(100, lipschitz=1, diameter=2))
    30.0
    """
    return 1.5 * diameter * lipschitz * np.sqrt(rounds)


def hedge_regret_bound(rounds: Value, n_experts: int, rate: float) -> Value:
    """Regret ≤ ln n/η + ηT/8, for weights in proportion to exp(−η × total loss) and losses in [0, 1].

    Parameters
    ----------
    rounds : int or array_like
        T, the number of rounds played.
    n_experts : int
        n, the number of experts.
    rate : float
        η, the step size.

    Returns
    -------
    float or ndarray
        The bound, in the shape of `rounds`.

    Examples
    --------
    >>> round(float(hedge_regret_bound(80, n_experts=2, rate=0.25)), 2)
    5.27
    """
    return math.log(n_experts) / rate + rate * np.asarray(rounds) / 8


def weighted_majority_bound(best_loss: Value, n_experts: int, beta: float) -> Value:
    """Expected loss ≤ ln n/(1 − β) + (2 − β) × the best expert's, when a mistake multiplies a weight by β.

    Parameters
    ----------
    best_loss : float or array_like
        The total loss of the best expert.
    n_experts : int
        n, the number of experts.
    beta : float
        β, in [0.5, 1).

    Returns
    -------
    float or ndarray
        The bound, in the shape of `best_loss`.

    Examples
    --------
    >>> round(float(weighted_majority_bound(10, n_experts=2, beta=0.5)), 2)
    16.39
    """
    if not 0.5 <= beta < 1:
        raise InputError(f"beta must be at least 0.5 and below 1, not {beta!r}")
    return math.log(n_experts) / (1 - beta) + (2 - beta) * np.asarray(best_loss)


def weighted_majority_regret_bound(rounds: Value, n_experts: int) -> Value:
    """Regret ≤ 2√(T ln n) at β = max(1/2, 1 − √(ln n/T)).

    Parameters
    ----------
    rounds : int or array_like
        T, the number of rounds played.
    n_experts : int
        n, the number of experts.

    Returns
    -------
    float or ndarray
        The bound, in the shape of `rounds`.

    Examples
    --------
    >>> round(float(weighted_majority_regret_bound(100, n_experts=2)), 2)
    16.65
    """
    return 2 * np.sqrt(np.asarray(rounds) * math.log(n_experts))
