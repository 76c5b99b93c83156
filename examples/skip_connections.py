"""The loss surfaces of one deep network on scikit-learn's digits, trained with and without skip connections."""

import argparse

import matplotlib.pyplot as plt
import torch
from sklearn.datasets import load_digits
from torch import nn

from talweg import optim, plot
from talweg.torch import Optimizer, loss_surface, sharpness

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--depth", type=int, default=28, help="hidden layers")
parser.add_argument("--steps", type=int, default=800)
parser.add_argument("--points", type=int, default=35, help="along each side of a surface")
args = parser.parse_args()

pixels, labels = load_digits(return_X_y=True)
X, y = torch.tensor(pixels[:600] / 16, dtype=torch.float32), torch.tensor(labels[:600])


class Layer(nn.Sequential):
    def __init__(self, skips):
        super().__init__(nn.BatchNorm1d(32), nn.ReLU(), nn.Linear(32, 32))
        self.skips = skips

    def forward(self, x):
        return x + super().forward(x) if self.skips else super().forward(x)


def explore(skips):
    torch.manual_seed(0)
    net = nn.Sequential(
        nn.Linear(64, 32), *(Layer(skips) for _ in range(args.depth)), nn.BatchNorm1d(32), nn.Linear(32, 10)
    )
    optimizer = Optimizer(net.parameters(), optim.Adam(3e-3))
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.steps)

    def loss(rows=slice(None)):
        return nn.functional.cross_entropy(net(X[rows]), y[rows])

    for _ in range(args.steps):
        optimizer.zero_grad()
        loss(torch.randint(len(y), (128,))).backward()
        optimizer.step()
        scheduler.step()
    return loss_surface(net, loss, points=args.points), sharpness(net, loss)


found = {"Without skip connections": explore(False), "With skip connections": explore(True)}

figure = plt.figure(figsize=(9.6, 4), layout="constrained")
for ax, (name, (surface, sharp)) in zip(figure.subplots(1, 2), found.items(), strict=True):
    plot.landscape(surface, ax).set_title(f"{name}: sharpness {sharp.value:.2g}")
plt.show()
