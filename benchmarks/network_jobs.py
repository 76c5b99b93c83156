"""Small training jobs of many kinds, on generated data and scikit-learn's bundled data, for networks.py.

`SEEN` were used while the rule was designed. `UNSEEN` were first run after its design was fixed.
"""

import pydoc_data.topics
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import pairwise

import torch
from sklearn import datasets
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, l1_loss, mse_loss


@dataclass
class Job:
    make: Callable[[], nn.Module]
    X: Tensor
    y: Tensor
    loss: Callable
    steps: int
    batch: int = 64


def mlp(*widths: int, activation: Callable[[], nn.Module] = nn.ReLU) -> nn.Sequential:
    layers = [part for shape in pairwise(widths) for part in (nn.Linear(*shape), activation())]
    return nn.Sequential(*layers[:-1])


def floats(*arrays: object) -> list[Tensor]:
    return [torch.tensor(each, dtype=torch.float32) for each in arrays]


def digits(copies: int = 4) -> tuple[Tensor, Tensor]:
    """Each 8 by 8 image several times, under enough noise that no network gets them all right."""
    X, y = floats(*datasets.load_digits(return_X_y=True))
    X = X.repeat(copies, 1) / 16
    return X + 0.3 * torch.randn_like(X), y.long().repeat(copies)


def friedman(rows: int = 8000) -> tuple[Tensor, Tensor]:
    X, y = floats(*datasets.make_friedman1(rows, noise=1.0, random_state=0))
    return (X - 0.5) * 12**0.5, (y[:, None] - y.mean()) / y.std()


def text(length: int) -> tuple[Tensor, Tensor]:
    """Python's own help pages, as letters and the letters that follow them."""
    letters = torch.tensor(list(" ".join(" ".join(pydoc_data.topics.topics.values()).split()).encode()[:150_000])) % 128
    rows = letters[: len(letters) // (length + 1) * (length + 1)].reshape(-1, length + 1)
    return rows[:, :-1], rows[:, 1:]


class Recurrent(nn.Module):
    def __init__(self, before: nn.Module, cell: nn.Module, after: nn.Module) -> None:
        super().__init__()
        self.before, self.cell, self.after = before, cell, after

    def forward(self, x: Tensor) -> Tensor:
        return self.after(self.cell(self.before(x))[0]).transpose(1, 2)


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class Transformer(nn.Module):
    def __init__(self, depth: int, length: int, norm_first: bool) -> None:
        super().__init__()
        self.letters, self.places, self.out = nn.Embedding(128, 32), nn.Embedding(length, 32), nn.Linear(32, 128)
        self.mask = nn.Transformer.generate_square_subsequent_mask(length)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(32, 2, 64, 0.0, batch_first=True, norm_first=norm_first) for _ in range(depth)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.letters(x) + self.places.weight
        for layer in self.layers:
            x = layer(x, self.mask, is_causal=True)
        return self.out(x).transpose(1, 2)


class Factors(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.users, self.items = nn.Embedding(300, 8), nn.Embedding(200, 8)

    def forward(self, x: Tensor) -> Tensor:
        return (self.users(x[:, 0]) * self.items(x[:, 1])).sum(1)


class Variational(nn.Module):
    """Its output is the negative evidence bound of each row."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.decoder = mlp(64, 64, 16), mlp(8, 64, 64)

    def forward(self, x: Tensor) -> Tensor:
        mean, log_variance = self.encoder(x).chunk(2, 1)
        logits = self.decoder(mean + (log_variance / 2).exp() * torch.randn_like(mean))
        divergence = (mean**2 + log_variance.exp() - 1 - log_variance).sum(1) / 2
        return binary_cross_entropy_with_logits(logits, x, reduction="none").sum(1) + divergence


class Sine(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return torch.sin(3 * x)


def lstm() -> Job:
    def make() -> nn.Module:
        return Recurrent(nn.Embedding(128, 16), nn.LSTM(16, 48, batch_first=True), nn.Linear(48, 128))

    return Job(make, *text(16), cross_entropy, 400, 32)


def resnet() -> Job:
    def layer(a: int) -> list[nn.Module]:
        return [nn.Conv2d(a, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8), nn.ReLU()]

    def make() -> nn.Module:
        blocks = [Residual(*layer(8), *layer(8)[:2]) for _ in range(2)]
        head = (nn.AvgPool2d(4), nn.Flatten(), nn.Linear(32, 10))
        return nn.Sequential(nn.Unflatten(1, (1, 8, 8)), *layer(1), *blocks, *head)

    return Job(make, *digits(), cross_entropy, 250, 32)


def factorisation() -> Job:
    X = torch.stack([torch.randint(300, (30_000,)), torch.randint(200, (30_000,))], 1)
    y = (torch.randn(300, 4)[X[:, 0]] * torch.randn(200, 4)[X[:, 1]]).sum(1) / 2
    return Job(Factors, X, y + 0.3 * torch.randn_like(y), mse_loss, 800, 256)


def tanh_waves() -> Job:
    X = 4 * torch.rand(6000, 2) - 2
    y = torch.sin(3 * X[:, :1]) * torch.cos(2 * X[:, 1:]) + 0.1 * torch.randn(6000, 1)
    return Job(lambda: mlp(2, 32, 32, 1, activation=nn.Tanh), X, y, mse_loss, 1000)


def precise_line() -> Job:
    """Almost no noise, so the last steps must be very short."""
    X = torch.randn(4000, 30)
    return Job(lambda: nn.Linear(30, 1), X, X @ torch.randn(30, 1) + 0.01 * torch.randn(4000, 1), mse_loss, 500)


def exact_curve() -> Job:
    X = 6 * torch.rand(2000, 1) - 3
    return Job(lambda: mlp(1, 32, 32, 1, activation=nn.Tanh), X, torch.sin(2 * X), mse_loss, 800)


def teacher() -> Job:
    X = torch.randn(8000, 12)
    return Job(lambda: mlp(12, 48, 3), X, 5 * mlp(12, 8, 3)(X).detach(), mse_loss, 800)


def logistic() -> Job:
    return Job(lambda: nn.Linear(64, 10), *digits(), cross_entropy, 600)


def large_targets() -> Job:
    X, y = friedman()
    return Job(lambda: mlp(10, 48, 48, 1), X, 500 * y + 2000, mse_loss, 800)


def zero_initialised() -> Job:
    def make() -> nn.Module:
        blocks = [Residual(nn.LayerNorm(32), *mlp(32, 64, 32, activation=nn.GELU)) for _ in range(2)]
        net = nn.Sequential(nn.Linear(10, 32), *blocks, nn.Linear(32, 1))
        for layer in (*(block[-1] for block in blocks), net[-1]):
            nn.init.zeros_(layer.weight), nn.init.zeros_(layer.bias)
        return net

    return Job(make, *friedman(), mse_loss, 500)


def trained(net: nn.Module, X: Tensor, y: Tensor, loss: Callable, steps: int) -> Callable[[], nn.Module]:
    optimizer = torch.optim.Adam(net.parameters(), 3e-3)
    for rows in torch.randint(len(X), (steps, 64)):
        optimizer.zero_grad()
        loss(net(X[rows]), y[rows]).backward()
        optimizer.step()
    return lambda: deepcopy(net)


def fine_tuning() -> Job:
    """A trained network, and a thousand rows of a slightly different task."""
    X, y = friedman(9000)
    make = trained(mlp(10, 64, 64, 1), X[1000:], y[1000:], mse_loss, 1500)
    return Job(make, X[:1000], y[:1000] + 0.2 * X[:1000, 5:6], mse_loss, 200, 32)


def few_examples() -> Job:
    """A trained network, and too few rows of a like task to learn it again from, so the best rate is small."""
    make = trained(mlp(64, 96, 96, 10), *digits(16), cross_entropy, 1500)
    X, y = (each[:500] for each in digits(1))
    return Job(make, 0.8 * X + 0.15, y, cross_entropy, 150, 16)


def overfitting() -> Job:
    return Job(lambda: mlp(64, 96, 96, 10), *digits(1), cross_entropy, 500)


def tiny_batches() -> Job:
    return Job(lambda: mlp(10, 32, 32, 1), *friedman(), mse_loss, 2000, 2)


def short_run() -> Job:
    return Job(lambda: mlp(64, 64, 64, 10), *digits(), cross_entropy, 50, 128)


def long_run() -> Job:
    return Job(lambda: mlp(10, 32, 1), *friedman(), mse_loss, 5000, 32)


def deep_transformer() -> Job:
    return Job(lambda: Transformer(4, 12, norm_first=False), *text(12), cross_entropy, 300, 16)


def gru() -> Job:
    """The running sum of the marked numbers in a sequence."""
    X = torch.stack([torch.randn(4000, 12), (torch.rand(4000, 12) < 0.3).float()], 2)
    y = X.prod(2).cumsum(1)[:, None] + 0.2 * torch.randn(4000, 1, 12)
    return Job(lambda: Recurrent(nn.Identity(), nn.GRU(2, 24, batch_first=True), nn.Linear(24, 1)), X, y, mse_loss, 400)


def variational() -> Job:
    X = (floats(datasets.load_digits().data)[0].repeat(4, 1) / 16).bernoulli()
    return Job(Variational, X, X, lambda bound, _: bound.mean(), 800)


def sine_picture() -> Job:
    """A photograph's colour as a function of the place."""
    picture = floats(datasets.load_sample_image("china.jpg")[::4, ::4])[0] / 255
    X = torch.cartesian_prod(*(torch.linspace(-3, 3, side) for side in picture.shape[:2]))
    return Job(lambda: mlp(2, 48, 48, 48, 3, activation=Sine), X, picture.reshape(-1, 3), mse_loss, 600, 256)


def small_targets() -> Job:
    X, y = friedman()
    return Job(lambda: mlp(10, 48, 48, 1), X, y / 100, l1_loss, 800)


def large_batches() -> Job:
    X, y = floats(*datasets.make_classification(20_000, 20, n_informative=12, n_classes=5, random_state=0))
    return Job(lambda: mlp(20, 48, 48, 5), X, y.long(), cross_entropy, 200, 2048)


def linear_unscaled() -> Job:
    X = torch.randn(5000, 20) @ (torch.eye(20) + 0.3) * torch.logspace(-1, 1, 20)
    y = X @ (torch.randn(20, 1) / X.std(0)[:, None]) + 3 + torch.randn(5000, 1)
    return Job(lambda: nn.Linear(20, 1), X, y, mse_loss, 1000, 32)


def new_head() -> Job:
    """A network trained on five digits, given a new last layer for all ten."""
    X, y = digits()
    body = trained(mlp(64, 64, 64, 5), X[y < 5], y[y < 5], cross_entropy, 500)
    job = Job(lambda: nn.Sequential(*body()[:-1], nn.Dropout(0.2), nn.Linear(64, 10)), *digits(), cross_entropy, 300)
    return replace(job, batch=32)


SEEN = (lstm, resnet, factorisation, tanh_waves, logistic, large_targets, zero_initialised, fine_tuning, overfitting)
SEEN += (few_examples, tiny_batches, short_run, long_run, precise_line, exact_curve, teacher)
UNSEEN = (deep_transformer, gru, variational, sine_picture, small_targets, large_batches, linear_unscaled, new_head)
