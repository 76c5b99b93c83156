"""Find a root from noisy measurements. Steps of c/k need c × slope > 1/2; averaging needs no such knowledge."""

import matplotlib.pyplot as plt
import numpy as np

import talweg
from talweg import schedules

STEPS = 2000
TRIALS = 200
random = np.random.default_rng(0)
methods = {
    "0.1, constant": {"rate": 0.1},
    "0.2/k": {"rate": schedules.Inverse(0.2)},
    "1/k": {"rate": schedules.Inverse(1.0)},
    "1/k^0.6, averaged": {"rate": schedules.Power(1.0, 0.6), "average": True},
}


def measure(x):
    """Its mean has slope 1 and crosses zero at x = 2. Each coordinate is a trial of its own."""
    return x - 2 + random.normal(size=TRIALS)


plt.style.use("seaborn-v0_8-colorblind")
ax = plt.figure(layout="constrained").add_subplot()
k = np.arange(1, STEPS + 1)
errors = {}
for (name, settings), marker in zip(methods.items(), "os^D", strict=True):
    path = talweg.find_root(measure, np.zeros(TRIALS), max_iter=STEPS, keep_path=True, **settings).path
    errors[name] = np.mean((path[1:] - 2) ** 2, axis=1)
    ax.loglog(k, errors[name], marker=marker, markersize=4, markevery=0.12, label=f"rate {name}")
ax.loglog(k, 1 / k, "k--", linewidth=1, label="1/k, the best possible")
ax.set(title="Robbins-Monro", xlabel="measurements, k", ylabel=f"mean squared error over {TRIALS} trials")
ax.legend()
plt.show()
