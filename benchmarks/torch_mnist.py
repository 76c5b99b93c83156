"""Held-out accuracy of a two-layer network on MNIST digits, over five shuffled splits, beside torch.optim.Adam.

    python benchmarks/torch_mnist.py DIGITS.csv.gz

The file has no header, and a row holds 784 pixels from 0 to 255 and then the label.
"""

import argparse

import numpy as np
import torch
from torch import nn

from talweg import optim
from talweg.torch import Optimizer

MAKERS = {
    "Talweg's Adam": lambda parameters: Optimizer(parameters, optim.Adam(rate=1e-3)),
    "torch.optim.Adam": lambda parameters: torch.optim.Adam(parameters, lr=1e-3),
}
EPOCHS, BATCH, HIDDEN = 15, 64, 128


def accuracy(X: torch.Tensor, y: torch.Tensor, name: str, seed: int) -> float:
    """Trained on four fifths of the rows, and scored on the rest."""
    torch.manual_seed(seed)
    held, kept = torch.randperm(len(y)).tensor_split([len(y) // 5])
    net = nn.Sequential(nn.Linear(X.shape[1], HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, 10))
    optimizer = MAKERS[name](net.parameters())
    for _ in range(EPOCHS):
        for batch in kept[torch.randperm(len(kept))].split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(net(X[batch]), y[batch]).backward()
            optimizer.step()
    return float((net(X[held]).argmax(1) == y[held]).float().mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    table = torch.from_numpy(np.loadtxt(parser.parse_args().file, np.float32, delimiter=","))
    for name in MAKERS:
        found = [accuracy(table[:, :-1] / 255, table[:, -1].long(), name, seed) for seed in range(5)]
        print(f"{name}: mean {np.mean(found):.1%}; splits", *(f"{each:.1%}" for each in found))


if __name__ == "__main__":
    main()
