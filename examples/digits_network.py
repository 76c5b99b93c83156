"""Train one small network on scikit-learn's digits with each rule, from the same start and on the same batches."""

import argparse
import warnings
from functools import partial

import matplotlib.pyplot as plt
import torch
from sklearn.datasets import load_digits
from torch import nn

from talweg import optim
from talweg.torch import Optimizer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=12)
epochs = parser.parse_args().epochs

RULES = {
    "SGD": optim.SGD(0.3),
    "SGD with momentum": optim.SGD(0.1, momentum=0.9),
    "averaged SGD": optim.AveragedSGD(1.0),
    "heavy ball": optim.HeavyBall(0.2, momentum=0.8),
    "Nesterov, 1983": optim.Nesterov(0.05),
    "Armijo's search": optim.GradientDescent(search=optim.Armijo()),
    "hypergradient": optim.Hypergradient(0.1, hyper_rate=0.1),
    "Newton rate": optim.NewtonRate(0.1),
    "AdaGrad": optim.AdaGrad(0.1),
    "Adam": optim.Adam(0.01),
    "full AdaGrad": optim.FullAdaGrad(0.1, epsilon=1e-3),
    "natural gradient": optim.NaturalGradient(0.05, damping=0.01),
}

# Three of these are meant for full batches, and say so. They are here for comparison.
warnings.filterwarnings("ignore", ".* meant for exact gradients")

torch.manual_seed(0)
pixels, labels = load_digits(return_X_y=True)
X, y = torch.tensor(pixels / 16, dtype=torch.float32), torch.tensor(labels)
test_rows, train_rows = torch.randperm(len(y)).tensor_split([len(y) // 5])


def train(rule):
    """The loss on the training rows after each epoch, and the last accuracy on the others."""
    torch.manual_seed(0)
    net = nn.Sequential(nn.Linear(64, 20), nn.Tanh(), nn.Linear(20, 10))
    keeps_matrices = isinstance(rule, optim.FullAdaGrad | optim.NaturalGradient)
    optimizer = Optimizer(net.parameters(), rule, block_size=64 if keeps_matrices else None)  # one for each neuron

    def closure(batch):
        optimizer.zero_grad()
        outputs = net(X[batch])
        if isinstance(rule, optim.NaturalGradient):
            optimizer.observe(torch.distributions.Categorical(logits=outputs), draws=8)
        loss = nn.functional.cross_entropy(outputs, y[batch])
        loss.backward()
        return loss

    losses = []
    for epoch in range(epochs + 1):
        if epoch > 0:  # epoch 0 measures the untrained network
            for batch in train_rows[torch.randperm(len(train_rows))].tensor_split(12):
                optimizer.step(partial(closure, batch))
        with optimizer.answer(), torch.no_grad():
            losses.append(nn.functional.cross_entropy(net(X[train_rows]), y[train_rows]).item())
            accuracy = (net(X[test_rows]).argmax(1) == y[test_rows]).float().mean().item()
    return losses, accuracy


runs = {name: train(rule) for name, rule in RULES.items()}

figure = plt.figure(figsize=(9.6, 3.8), layout="constrained")
titles = "A fixed rate", "Changing momentum or rate", "Preconditioned"
figure.suptitle("A network on digits, with each rule's held-out accuracy")
panels = figure.subplots(1, 3, sharey=True)
colors = "#0072B2", "#E69F00", "#009E73", "#CC79A7"
for n, (name, (losses, accuracy)) in enumerate(runs.items()):
    panel, line = divmod(n, len(colors))
    ax = panels[panel]
    ax.semilogy(losses, label=f"{name}: {accuracy:.1%}", color=colors[line], marker="os^D"[line], markersize=3)
    ax.set(title=titles[panel], xlabel="epochs")
    ax.locator_params("x", integer=True)
    ax.legend(fontsize="small")
panels[0].set_ylabel("training loss")
plt.show()
