"""Small batches make quick progress at first, and then stall at a floor that grows with the rate per row."""

import warnings

import matplotlib.pyplot as plt
import numpy as np

import talweg
from talweg import optim, plot

random = np.random.default_rng(0)
X = random.normal(size=(2000, 10)) * np.geomspace(0.3, 1, 10)
y = X @ np.ones(10) + random.normal(size=2000)
optimum = talweg.LinearRegressor().fit(X, y).result_.objective

methods = {
    "all 2,000 rows, rate 1": (optim.GradientDescent(1.0), None),
    "100 rows, rate 0.1": (optim.SGD(0.1), 100),
    "1 row, rate 0.02": (optim.SGD(0.02), 1),
    "1 row, falling rate, averaged": (optim.AveragedSGD(), 1),
}
warnings.simplefilter("ignore", talweg.ConvergenceWarning)  # stopping short is the point
ax = None
fits = []
for label, (method, batch) in methods.items():
    fits.append(talweg.LinearRegressor(optimizer=method, batch_size=batch, max_epochs=60, tol=1e-9).fit(X, y))
    ax = plot.convergence(fits[-1], ax, against="epochs", optimum=optimum, gap=False, label=label)
ax.set_title("Batch, mini-batch and stochastic gradient descent")
plt.show()
