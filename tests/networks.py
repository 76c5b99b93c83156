"""A small network and the rules that train it, for the tests of the PyTorch optimizer."""

from functools import partial

import numpy as np
import torch
from torch import nn
from torch.distributions import Categorical
from torch.nn.functional import cross_entropy

from talweg import optim, schedules

SHARED = {
    "sgd": (optim.SGD(0.1), partial(torch.optim.SGD, lr=0.1)),
    "momentum": (optim.SGD(0.05, momentum=0.9), partial(torch.optim.SGD, lr=0.05, momentum=0.9)),
    "nesterov": (optim.SGD(0.05, 0.9, True), partial(torch.optim.SGD, lr=0.05, momentum=0.9, nesterov=True)),
    "gradient-descent": (optim.GradientDescent(0.1), partial(torch.optim.SGD, lr=0.1)),
    "adagrad": (optim.AdaGrad(0.1), partial(torch.optim.Adagrad, lr=0.1)),
    "adam": (optim.Adam(0.01), partial(torch.optim.Adam, lr=0.01)),
    "amsgrad": (
        optim.Adam(0.01, beta2=0.8, amsgrad=True),
        partial(torch.optim.Adam, betas=(0.9, 0.8), lr=0.01, amsgrad=True),
    ),
    "adamw": (optim.Adam(0.01, decay=0.1), partial(torch.optim.AdamW, lr=0.01, weight_decay=0.1)),
}
OURS_ALONE = {
    "heavy-ball": optim.HeavyBall(0.1, momentum=0.5),
    "nesterov-1983": optim.Nesterov(0.1),
    "restart": optim.Nesterov(0.5, restart=True),
    "backtracking": optim.Nesterov(4.0, search=optim.Armijo()),
    "bisection": optim.GradientDescent(1.0, search=optim.Bisection()),
    "hypergradient": optim.Hypergradient(0.1, hyper_rate=0.2),
    "newton-rate": optim.NewtonRate(0.1),
    "full-adagrad": optim.FullAdaGrad(0.1, epsilon=1e-3),
    "averaged-sgd": optim.AveragedSGD(0.1),
    "averaged-nesterov": optim.Nesterov(0.1, average=optim.Average(skip=3)),
    "schedule": optim.Adam(schedules.Warmup(schedules.Cosine(0.1, period=5), steps=3)),
}
EVERY = {name: pair[0] for name, pair in SHARED.items()} | OURS_ALONE
EVERY["rate-free"] = optim.RateFree(total_steps=6)  # the tests run past its plan
EVERY["averaged-rate-free"] = optim.RateFree(average=True)
EVERY["natural-gradient"] = optim.NaturalGradient(0.05, damping=0.1)


class Task:
    """A small network with a batch for each step."""

    def __init__(self, device="cpu", dtype=torch.float64):
        torch.manual_seed(0)
        layers = nn.Conv2d(2, 3, 2), nn.Tanh(), nn.Flatten(), nn.Linear(12, 3)
        self.net, self.steps = nn.Sequential(*layers).to(device, dtype), 0
        self.X, self.y = torch.randn(4, 16, 2, 3, 3).to(device, dtype), torch.randint(3, (4, 16)).to(device)

    def closure(self, optimizer):
        optimizer.zero_grad()
        outputs = self.net(self.X[self.steps % 4]).to(torch.promote_types(self.X.dtype, torch.float32))
        if isinstance(getattr(optimizer, "rule", None), optim.NaturalGradient):
            optimizer.observe(Categorical(logits=outputs), draws=3)
        loss = cross_entropy(outputs, self.y[self.steps % 4])
        loss.backward()
        return loss

    def run(self, optimizer, steps, after=lambda: None):
        path = []
        for _ in range(steps):
            optimizer.step(partial(self.closure, optimizer))
            self.steps += 1
            after()
            path.append(self.weights())
        return np.array(path)

    def weights(self):
        return torch.cat([each.detach().double().reshape(-1) for each in self.net.parameters()]).cpu().numpy()
