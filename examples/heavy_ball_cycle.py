"""On Lessard, Recht and Packard's strongly convex function, heavy ball's best tuning for quadratics cycles for ever."""

import matplotlib.pyplot as plt
import numpy as np

import talweg


def f(x):
    """The value and the slope. The curvature is 25, but between 1 and 2 it is 1."""
    a, b = np.maximum(x - 1, 0), np.maximum(x - 2, 0)
    return 12.5 * x**2 - 12 * a**2 + 12 * b**2, 25 * x - 24 * a + 24 * b


known = {"jac": True, "smoothness": 25, "strong_convexity": 1, "keep_path": True}
ball, nesterov = (talweg.minimize(f, [3.3], optimizer=name, **known) for name in ("heavy-ball", "nesterov"))
print(ball.message)

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
left.plot(ball.path[:25], "o-", color="#0072B2", markersize=4, label="heavy ball")
left.plot(nesterov.path, "s-", color="#D55E00", markersize=4, label="Nesterov")
left.set(xlabel="steps", ylabel="x")
left.legend(loc="upper right")
x = np.linspace(-2.5, 3.4, 200)
right.plot(x, f(x)[0], color="gray")
right.plot(ball.path[-4:], ball.fun_path[-4:], "o-", color="#0072B2", label="heavy ball's cycle")
right.plot(nesterov.path, nesterov.fun_path, "s--", color="#D55E00", label="Nesterov's whole run")
right.set(xlabel="x", ylabel="f(x)")
right.legend()
figure.suptitle("Heavy ball cycles where Nesterov's method converges")
plt.show()
