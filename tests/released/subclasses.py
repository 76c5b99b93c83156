"""A user's own classes. Stored pickles name this module and these classes, so neither may be moved or renamed."""

import numpy as np

from talweg.constraints import Constraint
from talweg.losses import Loss, sqrt
from talweg.optim import Rule


class PseudoHuber(Loss):
    floor = 0.0
    most_curvature = 1.0
    width: float = 1.0

    def value(self, y, z):
        return self.width * sqrt(self.width**2 + (z - y) ** 2) - self.width**2

    def slope(self, y, z):
        return self.width * (z - y) / sqrt(self.width**2 + (z - y) ** 2)

    def curvature(self, y, z):
        return (self.width / sqrt(self.width**2 + (z - y) ** 2)) ** 3

    def conjugate(self, y, theta):
        return theta * y + self.width**2 - self.width * sqrt(self.width**2 - theta**2)

    def domain(self, y):
        return -self.width, self.width


class RMSProp(Rule):
    name = "rmsprop"
    slots = 1
    memory: float = 0.99
    epsilon: float = 1e-8

    def step(self, w, g, state, rate, k):
        state = (self.memory * state[0] + (1 - self.memory) * g * g,)
        return w - self.stride(state, rate, k) * g, state

    def stride(self, state, rate, k):
        return rate / (sqrt(state[0]) + self.epsilon)


class AtLeast(Constraint):
    def __init__(self, low):
        self.low = low

    def project(self, w, scale=1.0):
        return np.maximum(w, self.low)
