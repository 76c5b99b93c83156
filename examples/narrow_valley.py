"""Where gradient descent zigzags across a narrow valley, momentum builds up speed along it."""

import matplotlib.pyplot as plt
import numpy as np

import talweg
from talweg import plot

curvature = np.array([1.0, 100.0])


def valley(w):
    return curvature @ w**2 / 2


known = {"jac": lambda w: curvature * w, "smoothness": 100, "strong_convexity": 1, "keep_path": True, "max_iter": 50}
names = "gradient-descent", "heavy-ball", "nesterov"
runs = [talweg.minimize(valley, [-10.0, 0.5], optimizer=name, **known) for name in names]

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
plot.trajectory(valley, runs, left, limits=[(-11, 1), (-2.2, 3.2)])
for run in runs:
    plot.convergence(run, right, optimum=0, gap=False)
figure.suptitle("Fifty steps in a valley with condition number 100")
plt.show()
