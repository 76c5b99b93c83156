"""The optimisation methods, to pass as `optimizer=`, and what a method of your own is made from.

In a linear model:

- An epoch is one pass over the rows. `max_epochs` defaults to 1,000 for methods that take all the rows in a step, and
  to 100 for the rest.
- L is the top eigenvalue of the curvature, or for steps on one row that of the steepest row. m is the bottom eigenvalue
  under squared loss, and otherwise the L2 penalty. D is a guess from the sizes of the rows and targets. A log link has
  no L, so gradient descent and Nesterov's method backtrack there.
- If an epoch at an automatic rate ends above the starting objective, the fit goes back to its best point and cuts the
  rate to a quarter.
- L1 is applied by the proximal step, which gives exact zeros unless the iterates are averaged.
- Plain one-row SGD on float32 rows steps in float32. The objective and the certificate are float64 all the same.
- On sparse rows a step costs the row's non-zeros. SAGA, SVRG, SDCA and plain SGD still equal their dense runs, though
  plain SGD touches every column given `standardize`, batches, bounds or uneven penalty factors. Under the other rules
  only the batch's coordinates move, and each then pays the penalty for the steps that it sat out.
- The hinge and quantile losses are refused by the methods that need smoothness, and the exact line searches refuse
  bounds and an L1 penalty.
"""

from talweg.maths.averaging import Average
from talweg.maths.elementary import clip, exp, log, maximum, minimum, sign, sqrt, where
from talweg.maths.line_search import Armijo, Bisection, GoldenSection
from talweg.maths.methods.adaptive import AdaGrad, Adam
from talweg.maths.methods.full_gradient import GradientDescent, HeavyBall, Nesterov
from talweg.maths.methods.full_matrix import FullAdaGrad, NaturalGradient, Newton
from talweg.maths.methods.learned_rate import Hypergradient, NewtonRate
from talweg.maths.methods.rate_free import RateFree
from talweg.maths.methods.rule import Rule
from talweg.maths.methods.sgd import SGD, AveragedSGD, Subgradient
from talweg.maths.methods.variance_reduced import SAGA, SDCA, SVRG

__all__ = [
    "SAGA",
    "SDCA",
    "SGD",
    "SVRG",
    "AdaGrad",
    "Adam",
    "Armijo",
    "Average",
    "AveragedSGD",
    "Bisection",
    "FullAdaGrad",
    "GoldenSection",
    "GradientDescent",
    "HeavyBall",
    "Hypergradient",
    "NaturalGradient",
    "Nesterov",
    "Newton",
    "NewtonRate",
    "RateFree",
    "Rule",
    "Subgradient",
    "clip",
    "exp",
    "log",
    "maximum",
    "minimum",
    "sign",
    "sqrt",
    "where",
]
