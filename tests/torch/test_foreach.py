"""The multi-tensor step against the same formulas in NumPy, and its cost against PyTorch's own multi-tensor steps."""

import operator
import random

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch.utils._python_dispatch import TorchDispatchMode

from talweg import optim
from talweg.torch import Optimizer, fused, rule_steps
from talweg.torch.foreach import ForeachStep, UnsupportedError
from talweg.torch.tracing import traced

PEERS = {
    "sgd": (optim.SGD(0.1), torch.optim.SGD, {}),
    "momentum": (optim.SGD(0.1, momentum=0.9), torch.optim.SGD, {"momentum": 0.9}),
    "nesterov": (optim.SGD(0.1, momentum=0.9, nesterov=True), torch.optim.SGD, {"momentum": 0.9, "nesterov": True}),
    "adagrad": (optim.AdaGrad(0.1), torch.optim.Adagrad, {}),
    "adam": (optim.Adam(0.1), torch.optim.Adam, {}),
    "amsgrad": (optim.Adam(0.1, amsgrad=True), torch.optim.Adam, {"amsgrad": True}),
}


@pytest.fixture(autouse=True)
def no_kernel(monkeypatch):
    monkeypatch.setattr(fused, "TYPES", {})


class Cost(TorchDispatchMode):
    """The operations on parameters' values, the numbers that they read and write, and those that they allocate."""

    def __init__(self):
        super().__init__()
        self.operations = self.passed = self.allocated = 0

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **options or {})

        def size(value):
            if isinstance(value, list | tuple):
                return sum(map(size, value))
            return value.numel() if torch.is_tensor(value) and value.ndim else 0  # PyTorch counts steps in scalars

        if size(arguments):
            in_place = function.overloadpacket.__name__.endswith("_")
            self.operations += 1
            self.passed += size(arguments) + size(arguments[0] if in_place else result)
            self.allocated += 0 if in_place else size(result)
        return result


def third_step(make, count, device):
    """Its cost, and the weights and gradients after it."""
    torch.manual_seed(0)
    weights = [torch.randn(n + 1, 3, dtype=torch.float64).to(device) for n in range(count)]
    optimizer = make(weights)
    for _ in range(3):
        for w in weights:
            w.grad = w.cos()
        before = torch.cat([w.grad for w in weights])
        with Cost() as cost:
            optimizer.step()
    return cost, torch.cat(weights), torch.equal(before, torch.cat([w.grad for w in weights]))


@pytest.mark.parametrize("weight_decay", [0, 0.1])
@pytest.mark.parametrize("name", PEERS)
def test_a_step_costs_no_more_than_pytorchs_however_many_tensors_there_are(name, weight_decay, device):
    rule, peer, settings = PEERS[name]

    def make(weights):
        return Optimizer(weights, rule, weight_decay=weight_decay)

    ours, weights, gradients_stay = third_step(make, 20, device)
    theirs, expected, _ = third_step(
        lambda weights: peer(weights, lr=0.1, weight_decay=weight_decay, foreach=True, **settings), 20, device
    )
    assert gradients_stay and torch.allclose(weights, expected, rtol=0, atol=1e-12)
    assert third_step(make, 2, device)[0].operations == ours.operations <= theirs.operations
    assert ours.passed <= theirs.passed
    assert ours.allocated <= theirs.allocated + (name == "nesterov") * weights.numel()  # PyTorch overwrites g


def random_step(seed):
    """A formula with shared parts, whose results may be inputs, constants or each other."""
    binary = [operator.add, operator.sub, operator.mul] * 2 + [optim.maximum, optim.minimum, np.maximum]
    binary += [lambda x, y: x / (abs(y) + 0.5), lambda x, y: 0.9 * x + (1 - 0.9) * y, lambda x, y: x - 0.1 * y * y]
    binary += [lambda x, y: np.where(False, x, y), lambda x, y: np.where(abs(x) + 1e-8 > 0, y, x)]
    unary = [operator.neg, np.tanh, optim.sign, np.square, lambda x: np.sqrt(3 * abs(x)), lambda x: 2 / (x**2 + 1)]

    def step(*inputs):
        draw, values = random.Random(seed), list(inputs)
        for _ in range(draw.randrange(1, 10)):
            operands = [draw.choice(values[-3:] + values), draw.choice([*values, 0.0, 1.0, -0.5])]
            draw.shuffle(operands)
            values.append(draw.choice(binary)(*operands) if draw.random() < 0.8 else draw.choice(unary)(values[-1]))
        return [draw.choice([*values[-3:], *values, 0.25]) for _ in inputs[1:]]

    return step


def test_random_formulas_give_what_numpy_gives(device):
    arrays, planned = np.random.default_rng(0).normal(size=(4, 5)), 0
    for seed in range(1000):
        step = random_step(seed)
        try:
            plan = ForeachStep(traced(step, 4))
        except UnsupportedError:  # a function of constants alone
            continue
        tensors = torch.tensor(arrays, device=device)
        plan.run([list(row.split(3)) for row in tensors])
        expected = np.broadcast_arrays(arrays[0], *step(*arrays))
        assert_allclose(tensors.cpu().numpy(), expected, rtol=1e-10, atol=1e-12, err_msg=str(seed))
        planned += 1
    assert planned > 900


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.complex64])
@pytest.mark.parametrize("rule", [optim.Adam(0.1, decay=0.1), optim.Adam(0.1, epsilon=0), optim.AdaGrad(0.1, 1e-50)])
def test_lists_move_as_one_vector_does_even_where_nothing_guards_a_zero(rule, dtype, device, monkeypatch):
    ends = []
    for backend in (rule_steps._step_lists, rule_steps._step_joined):
        monkeypatch.setattr(rule_steps, "_step_lists", backend)
        weights = [torch.arange(n, device=device).to(dtype) for n in (3, 0, 5)]
        optimizer = Optimizer(weights, rule)
        for k in range(4):
            for w in weights[k == 0 :]:  # the first tensor is a step behind
                w.grad = w / 2
            optimizer.step()
        ends.append(torch.cat(weights))
    torch.testing.assert_close(*ends)
    assert ends[0][0] == 0 and abs(ends[0][1]) < 0.9
