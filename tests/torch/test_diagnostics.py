"""Sharpness against the whole Hessian, the surface against a copy moved by hand, and the module left as it was."""

import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.nn.utils import prune

import talweg
from talweg import optim
from talweg.torch import Optimizer, loss_surface, sharpness


class Counter(nn.Module):
    """It replaces its buffer, where batch normalisation writes into its own."""

    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        self.calls = self.calls + 1
        return x * self.calls


def network(device, *extra):
    torch.manual_seed(0)
    layers = nn.Conv1d(2, 3, 2), *extra, nn.Tanh(), nn.Flatten(), nn.Linear(9, 3)
    net, X, y = nn.Sequential(*layers).to(device).double(), torch.randn(30, 2, 4).to(device), torch.arange(30) % 3
    return net, lambda net=net: cross_entropy(net(X.double()), y.to(device))


@pytest.mark.parametrize("sign", [1, -1])
def test_sharpness_is_the_top_eigenvalue_even_under_a_larger_negative_one(device, sign):
    net, loss = network(device)
    net[0].bias.requires_grad_(False)
    weights = [each for each in net.parameters() if each.requires_grad]
    gradient = torch.cat([each.ravel() for each in torch.autograd.grad(sign * loss(), weights, create_graph=True)])
    rows = [torch.cat([each.ravel() for each in torch.autograd.grad(g, weights, retain_graph=True)]) for g in gradient]
    top = torch.linalg.eigvalsh(torch.stack(rows))[-1].item()
    with torch.no_grad():
        found = sharpness(net, lambda: sign * loss(), tol=1e-8)
    assert found == pytest.approx((top, 2 / top), rel=1e-8)
    assert sharpness(net, lambda: sign * loss()).value == pytest.approx(top, rel=1e-2)
    with pytest.warns(talweg.ConvergenceWarning, match="raise max_iter"):
        assert sharpness(net, lambda: sign * loss(), max_iter=2).value < top


@pytest.mark.parametrize("settings", [{}, {"momentum": 0.8}, {"momentum": 0.8, "nesterov": True}])
@pytest.mark.parametrize("share", [0.95, 1.05])
def test_the_rate_limit_is_where_a_quadratic_begins_to_diverge(settings, share):
    torch.manual_seed(0)
    line, X = nn.Linear(3, 1).double(), torch.randn(20, 3).double()

    def loss():
        return line(X).square().mean()

    limit, first = sharpness(line, loss, optim.SGD(**settings)).rate_limit, loss()
    optimizer = Optimizer(line.parameters(), optim.SGD(share * limit, **settings))
    for _ in range(100):
        optimizer.zero_grad(), loss().backward(), optimizer.step()
    assert (loss() > first) == (share > 1)


def test_sharpness_takes_attention_recurrence_frozen_modules_and_flat_losses(device):
    torch.manual_seed(0)
    X = torch.randn(2, 5, 8, device=device)
    for net in (nn.TransformerEncoderLayer(8, 2, 8, dropout=0, batch_first=True), nn.LSTM(8, 3)):
        net.to(device).eval().requires_grad_(False)
        assert 0 < sharpness(net, lambda net=net: (net(X)[0] - 1).square().mean()).value < np.inf
        assert not any(each.requires_grad for each in net.parameters())
    line = nn.Linear(8, 1).to(device)
    assert sharpness(line, lambda: line(X).sum()) == (0, np.inf)


def test_the_surface_is_the_loss_along_directions_as_long_as_each_filter(device):
    net, loss = network(device, nn.BatchNorm1d(3))
    net[0].weight.data[1] *= 100
    surface = loss_surface(net, loss, span=0.5, points=5)
    assert surface.x.tolist() == surface.y.tolist() == [-0.5, -0.25, 0, 0.25, 0.5]
    assert surface.loss[2, 2] == loss().item()
    moved, (across, up) = copy.deepcopy(net), surface.directions
    assert set(across) == {"0.weight", "4.weight"}
    for name in across:
        weight = moved.get_parameter(name).data
        for direction in (across[name], up[name]):
            assert torch.allclose(direction.flatten(1).norm(dim=1), weight.flatten(1).norm(dim=1))
        weight += 0.5 * across[name] - 0.25 * up[name]
    assert surface.loss[1, 4] == pytest.approx(loss(moved).item(), rel=1e-12)
    assert not np.allclose(surface.loss, loss_surface(net, loss, span=0.5, points=5, random_state=1).loss)


@pytest.mark.parametrize("look", [sharpness, lambda net, loss: loss_surface(net, loss, points=3)])
@pytest.mark.parametrize("fails", [False, True])
def test_weights_buffers_gradients_and_random_numbers_are_left_as_they_were(device, look, fails):
    net, loss = network(device, nn.BatchNorm1d(3), nn.Dropout(), Counter())
    loss().backward()
    pending, state, buffers = loss(), copy.deepcopy(net.state_dict()), list(net.buffers())
    gradients = [each.grad.clone() for each in net.parameters()]
    torch.manual_seed(1)
    if fails:
        with pytest.raises(talweg.InputError, match="one number"):
            look(net, lambda: loss().repeat(2))
    else:
        look(net, loss)
    drawn = torch.rand(3, device=device)
    torch.manual_seed(1)
    assert torch.equal(drawn, torch.rand(3, device=device)) and net.training
    assert all(torch.equal(state[name], each) for name, each in net.state_dict().items())
    assert all(a is b for a, b in zip(buffers, net.buffers(), strict=True))
    assert all(torch.equal(g, each.grad) for g, each in zip(gradients, net.parameters(), strict=True))
    pending.backward()


@pytest.mark.parametrize("look", [sharpness, lambda net, loss: loss_surface(net, loss, points=2)])
def test_modes_pruned_weights_and_what_the_loss_writes_are_put_back(device, look):
    net, loss = network(device)
    prune.l1_unstructured(net[0], "weight", 0.5)
    loss().backward()
    weight, gradient = net[0].weight.clone(), net[0].bias.grad.clone()

    def meddling():
        net.eval().zero_grad(set_to_none=False)
        net.register_buffer("cache", torch.ones(1))
        return loss()

    look(net, meddling)
    assert torch.equal(net[0].weight, weight) and torch.equal(net[0].bias.grad, gradient)
    assert all(each.training for each in net.modules()) and "cache" not in net.state_dict()


def test_a_seed_is_any_whole_number_or_none():
    net, loss = network("cpu")
    same, also, *fresh = (loss_surface(net, loss, points=2, random_state=n).loss for n in (3, np.int64(3), None, None))
    assert (same == also).all() and not np.allclose(*fresh)


def test_every_point_of_a_surface_sees_the_same_dropout_and_buffers(device):
    net, loss = network(device, nn.Dropout(), Counter())
    assert np.ptp(loss_surface(net, loss, span=1e-9, points=3).loss) < 1e-7


def test_what_cannot_be_measured_is_refused():
    net, loss = network("cpu")
    for attempt, message in [
        (lambda: sharpness(net, loss, "adam"), "no limit"),
        (lambda: sharpness(net, lambda: loss().detach()), "does not depend"),
        (lambda: sharpness(nn.Linear(1, 1), loss), "does not depend"),
        (lambda: sharpness(net, lambda: loss() * np.nan), "no finite curvature"),
        (lambda: sharpness(nn.Tanh(), loss), "must have parameters"),
        (lambda: sharpness(net, loss, random_state=0.5), "whole number or None"),
        (lambda: loss_surface(net, loss, points=1), "points must be"),
        (lambda: loss_surface(net, lambda: loss().item()), "tensor of one number"),
    ]:
        with pytest.raises(talweg.InputError, match=message):
            attempt()
