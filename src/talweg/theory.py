"""What the theorems say of a problem or a run."""

from talweg.glm.diagnostics.analysis import analyze
from talweg.maths.bounds import (
    adagrad_regret_bound,
    adam_step_bound,
    amsgrad_regret_bound,
    gradient_descent_bound,
    gradient_descent_factor,
    heavy_ball_factor,
    hedge_regret_bound,
    lower_bound,
    nesterov_bound,
    nesterov_strongly_convex_bound,
    online_gradient_regret_bound,
    sgd_bound,
    strongly_convex_bound,
    subgradient_bound,
    subgradient_strongly_convex_bound,
    weighted_majority_bound,
    weighted_majority_regret_bound,
    worst_quadratic,
)
from talweg.maths.estimation import Wiener, bias_variance
from talweg.maths.order import convergence_order

__all__ = [
    "Wiener",
    "adagrad_regret_bound",
    "adam_step_bound",
    "amsgrad_regret_bound",
    "analyze",
    "bias_variance",
    "convergence_order",
    "gradient_descent_bound",
    "gradient_descent_factor",
    "heavy_ball_factor",
    "hedge_regret_bound",
    "lower_bound",
    "nesterov_bound",
    "nesterov_strongly_convex_bound",
    "online_gradient_regret_bound",
    "sgd_bound",
    "strongly_convex_bound",
    "subgradient_bound",
    "subgradient_strongly_convex_bound",
    "weighted_majority_bound",
    "weighted_majority_regret_bound",
    "worst_quadratic",
]
