"""A falling step finds a fixed system more exactly, and only a constant step follows when the system changes."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.signal import lfilter

from talweg import filters, plot, schedules

HALF = 10_000  # samples before the system changes, and after
random = np.random.default_rng(0)
signal, noise = random.normal(size=(2, 2 * HALF))
before, after = (lfilter(system, 1, signal) for system in random.normal(size=(2, 16)) / 4)
desired = np.append(before[:HALF], after[HALF:]) + 0.1 * noise

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4), sharey=True, layout="constrained")
for rate in (0.0005, 0.002, 0.06):
    found = filters.analyze(filters.LMS(16, rate), signal[:HALF], desired[:HALF])
    plot.learning_curve(found, left, label=f"μ = {rate}", marker="")
left.set_title("Learning a fixed system")

errors = {}
for name, rate, color in (("μ = 0.02", 0.02, "#E69F00"), ("μ = 2/(k + 50)", schedules.Inverse(2, 50), "black")):
    errors[name] = (filters.LMS(16, rate).run(signal, desired)[1] ** 2).reshape(-1, 100).mean(axis=1)
    right.plot(np.arange(50, 2 * HALF, 100), errors[name], color=color, linewidth=1.2, label=name)
right.set(title="Tracking a change", xlabel="samples", xticks=range(0, 2 * HALF + 1, 5000))
right.legend(loc="upper left", fontsize="small")
plt.show()
