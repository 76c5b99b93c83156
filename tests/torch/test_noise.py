"""Methods for exact gradients warn once on mini-batches, and never on full ones."""

import warnings
from functools import partial

import pytest
import torch
from torch import nn

from talweg import optim
from talweg.torch import Optimizer

EXACT = {
    "growing momentum": optim.Nesterov(0.02),
    "backtracking": optim.Nesterov(search=optim.Armijo()),
    "backtracking with momentum": optim.Nesterov(momentum=0.9, search=optim.Armijo()),
    "armijo": optim.GradientDescent(search=optim.Armijo()),
    "golden section": optim.GradientDescent(search=optim.GoldenSection(0.1)),
    "newton rate": optim.NewtonRate(0.1),
}


def warnings_of(rule, batch, steps=55, hidden=8, between=lambda net: None):
    torch.manual_seed(0)
    X = torch.randn(200, 5)
    y = X @ torch.randn(5, 1) + torch.randn(200, 1)
    net = nn.Sequential(nn.Linear(5, hidden), nn.ReLU(), nn.Linear(hidden, 1)) if hidden else nn.Linear(5, 1)
    optimizer = Optimizer(net.parameters(), rule)

    def closure(rows):
        optimizer.zero_grad()
        (loss := (net(X[rows]) - y[rows]).square().mean()).backward()
        return loss

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(steps):
            optimizer.step(partial(closure, torch.randperm(200)[:batch]))
            between(net)
    return [str(each.message) for each in caught]


@pytest.mark.parametrize("name", EXACT)
def test_mini_batches_get_one_warning_and_full_batches_in_any_order_get_none(name):
    (message,) = warnings_of(EXACT[name], 16)
    assert "meant for exact gradients" in message and "optim.Adam" in message
    assert not warnings_of(EXACT[name], 200)


def test_a_search_tells_even_large_batches_at_once():
    assert len(warnings_of(EXACT["armijo"], 190, steps=3)) == 1


def test_rounding_at_the_optimum_is_not_noise():
    assert not warnings_of(optim.Nesterov(0.2), 200, steps=300, hidden=0)


def test_an_edit_of_the_weights_is_not_noise():
    assert not warnings_of(EXACT["armijo"], 200, between=lambda net: net[2].bias.data.add_(0.1))


@pytest.mark.parametrize("rule", [optim.Nesterov(0.02, 0.9), optim.Nesterov(0.02, restart=True), optim.Adam(0.01)])
def test_methods_that_bear_noise_say_nothing(rule):
    assert not warnings_of(rule, 16)
