"""A rate that only falls stays in the first dip that it finds. A warm restart shakes the run out of a narrow one."""

import matplotlib.pyplot as plt
import numpy as np

import talweg
from talweg import optim, schedules


def f(x):
    """The value and the slope of a wide bowl, with a narrow dip in its side at x = 2."""
    dip = 0.6 * np.exp(-16 * (x - 2) ** 2)
    return x**2 / 4 - dip, x / 2 + 32 * (x - 2) * dip


cosine = schedules.Cosine(0.3, period=10)
rates = {"decay": lambda k: cosine(np.minimum(k, 10)), "warm restarts": cosine}  # the same for the first 10 steps
settings = {"jac": True, "tol": 0, "max_iter": 60, "keep_path": True}
runs = {name: talweg.minimize(f, [5.0], optimizer=optim.SGD(rate), **settings) for name, rate in rates.items()}

figure, axes = plt.subplot_mosaic([["f", "rate"], ["f", "x"]], figsize=(9, 4), layout="constrained")
x = np.linspace(-1.5, 5, 400)
k = np.arange(1, settings["max_iter"] + 1)
axes["f"].plot(x, f(x)[0], color="gray")
for (name, run), color, line, marker in zip(runs.items(), ("#0072B2", "#D55E00"), ("-", "--"), "os", strict=True):
    axes["f"].plot(run.x, run.fun, marker, color=color, markersize=9, label=f"the end, with {name}")
    axes["rate"].plot(k, rates[name](k), line, color=color)
    axes["x"].plot(run.path, line, color=color, label=name)
axes["f"].set(xlabel="x", ylabel="f(x)")
axes["rate"].set(ylabel="rate")
axes["x"].set(xlabel="steps", ylabel="x")
axes["f"].legend()
axes["x"].legend()
figure.suptitle("A warm restart leaves a local minimum")
plt.show()
