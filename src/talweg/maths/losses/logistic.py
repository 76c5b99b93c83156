"""The logistic loss of two classes, which are coded 0 and 1."""

from talweg.maths.elementary import Value, exp, log1p, maximum, where, xlogx
from talweg.maths.losses.base import Loss
from talweg.maths.losses.softmax import BINOMIAL, Softmax


class Logistic(Loss):
    """log(1 + eᶻ) − yz, computed from the margin so that neither tail loses digits."""

    name = "logistic"
    classifies = True
    likelihood_family = BINOMIAL
    floor = 0.0
    link = "logit"
    most_curvature = 0.25

    def value(self, y: Value, z: Value) -> Value:
        return maximum((1 - 2 * y) * z, 0.0) + log1p(exp(-abs(z)))

    def slope(self, y: Value, z: Value) -> Value:
        odds = exp(-abs(z))
        return (1 - 2 * y) * where((1 - 2 * y) * z < 0, odds, 1.0) * (1 / (1 + odds))

    def curvature(self, y: Value, z: Value) -> Value:
        odds = exp(-abs(z))
        return odds * (1 / (1 + odds)) * (1 / (1 + odds))

    def conjugate(self, y: Value, theta: Value) -> Value:
        wrong = abs(theta)
        return xlogx(wrong) + (1 - wrong) * log1p(where(wrong < 1, -wrong, 0.0))

    def domain(self, y: Value) -> tuple[Value, Value]:
        return -y, 1 - y

    def for_classes(self, count: int) -> Loss:
        # A subclass has formulas of its own, for which softmax cannot stand in.
        return Softmax(count) if count > 2 and type(self) is Logistic else self
