"""Functions whose minimum is known, for the tests of the methods."""

import numpy as np
import scipy.optimize
from scipy.special import expit

import talweg


class Known:
    """A subclass gives `value`, `gradient`, `optimum` and `start`."""

    def run(self, optimizer, steps, **options):
        options = {"jac": self.gradient, "tol": 0, "keep_path": True} | options
        return talweg.minimize(self.value, self.start, optimizer=optimizer, max_iter=steps, **options)

    @property
    def distance(self):
        return np.linalg.norm(self.start - self.optimum)

    def excess(self, result):
        return result.fun_path - self.value(self.optimum)

    def errors(self, result):
        return np.linalg.norm(result.path - self.optimum, axis=1)


class Quadratic(Known):
    def __init__(self, eigenvalues, seed=0):
        random, d = np.random.default_rng(seed), len(eigenvalues)
        self.modes = np.linalg.qr(random.normal(size=(d, d)))[0]
        self.matrix = self.modes * eigenvalues @ self.modes.T
        self.optimum, self.start = random.normal(size=(2, d))
        self.constants = {"smoothness": max(eigenvalues), "strong_convexity": min(eigenvalues)}

    def value(self, w):
        return (w - self.optimum) @ self.gradient(w) / 2

    def gradient(self, w):
        return self.matrix @ (w - self.optimum)

    def hessian(self, w):
        return self.matrix


class Logistic(Known):
    def __init__(self, ridge=0.0, seed=0):
        random = np.random.default_rng(seed)
        self.X = random.normal(size=(80, 5)) * [1, 2, 4, 0.5, 0.2]
        self.y = (random.random(80) < expit(self.X @ [1, -0.5, 0.2, 1, 2])).astype(float)
        self.ridge, self.start = ridge, np.zeros(5)
        self.smoothness = np.linalg.norm(self.X, 2) ** 2 / 80 / 4 + ridge
        self.optimum = scipy.optimize.root(self.gradient, self.start, jac=self.hessian, tol=1e-14).x

    def value(self, w):
        z = self.X @ w
        return np.mean(np.logaddexp(0, z) - self.y * z) + self.ridge / 2 * w @ w

    def gradient(self, w):
        return self.X.T @ (expit(self.X @ w) - self.y) / 80 + self.ridge * w

    def hessian(self, w):
        p = expit(self.X @ w)
        return self.X.T * (p * (1 - p)) @ self.X / 80 + self.ridge * np.eye(5)


def play(optimizer, gradients, start, **options):
    """The path of a method that is fed these gradients in turn, wherever it is."""
    stream = iter(gradients)
    return talweg.minimize(
        lambda w: 0.0,
        start,
        jac=lambda w: next(stream, gradients[-1]),
        optimizer=optimizer,
        noisy=True,
        max_iter=len(gradients),
        keep_path=True,
        **options,
    ).path
