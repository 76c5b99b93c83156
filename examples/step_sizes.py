"""Gradient descent crawls at a short step, is fastest at 2/(L + m), and diverges just past 2/L."""

import matplotlib.pyplot as plt
import numpy as np

import talweg
from talweg import optim, plot

L, m = 10, 1
curvature = np.array([m, L])
known = {"jac": lambda w: curvature * w, "keep_path": True, "max_iter": 40}
rates = {"0.2/L": 0.2 / L, "1/L": 1 / L, "2/(L + m)": 2 / (L + m), "2.1/L": 2.1 / L}

ax = None
runs = {}
for name, rate in rates.items():
    stated = {"smoothness": L, "strong_convexity": m} if name == "2/(L + m)" else {}  # for a theorem and a gap
    method = optim.GradientDescent(rate)
    runs[name] = talweg.minimize(lambda w: curvature @ w**2 / 2, [3.0, 1.0], optimizer=method, **known, **stated)
    ax = plot.convergence(runs[name], ax, optimum=0, label=name)
ax.set_title("Gradient descent at four step sizes")
plt.show()
