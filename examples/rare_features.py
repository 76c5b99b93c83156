"""AdaGrad gives each feature its own step, so it learns the rare ones that a rate safe for the common ones cannot."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from scipy import sparse

import talweg
from talweg import optim, plot

random = np.random.default_rng(0)
frequency = np.geomspace(0.5, 0.001, 200)
X = sparse.csr_array(random.random((20_000, 200)) < frequency, dtype=float)
y = X @ random.choice([-1, 1], 200) + 0.5 * random.normal(size=20_000)
best = talweg.LinearRegressor(alpha=0).fit(X, y)

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
warnings.simplefilter("ignore", talweg.ConvergenceWarning)  # stopping short is the point
methods = {
    "SGD, rate 0.001": optim.SGD(0.001),
    "SGD, rate 0.01": optim.SGD(0.01),
    "AdaGrad, rate 0.1": optim.AdaGrad(0.1),
}
fits = []
for label, method in methods.items():
    fits.append(talweg.LinearRegressor(alpha=0, optimizer=method, max_epochs=10).fit(X, y))
    plot.convergence(fits[-1], left, against="epochs", optimum=best.result_.objective, gap=False, label=label)
    error = np.sqrt(((fits[-1].coef_ - best.coef_) ** 2).reshape(10, -1).mean(axis=1))  # in groups of 20 features
    line = left.lines[-1]
    right.loglog(frequency[10::20], error, color=line.get_color(), marker=line.get_marker(), markersize=4, label=label)
right.set(xlabel="share of the rows that have the feature", ylabel="error of its coefficient after 10 epochs")
right.legend(fontsize="small")
figure.suptitle("AdaGrad on rare features")
plt.show()
