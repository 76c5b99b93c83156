"""The optimizer with no rule and no rate, against a naive loop, and beside a tuned AdamW."""

import copy
import io
import math
from functools import partial

import numpy as np
import pytest
import torch
from networks import Task
from numpy.testing import assert_allclose
from scipy.linalg import block_diag
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss

import talweg
from talweg.maths.methods import rate_free, whitening
from talweg.torch import Optimizer, stacked_steps


@pytest.fixture(params=["numpy", "torch"])
def route(request, monkeypatch):
    """Small tensors too take the way of large ones and of other devices."""
    if request.param == "torch":
        monkeypatch.setattr(stacked_steps, "MAX_IN_NUMPY", 0)


def naive_run(w, gradient, count, plan, blocks, decay):
    """One matrix, with whole block-diagonal bases, and with the iterate z and the mean x of Schedule-Free."""
    c, start = rate_free, w
    masks = [block_diag(*[np.ones((n, n))] * (side // n)) for side, n in zip(w.shape, blocks, strict=True)]
    covariances, bases = [0, 0], [np.eye(side) for side in w.shape]
    momentum, square, descent, slope, estimate = 0 * w, 0 * w, 0, 0, 0
    for k in range(1, count + 1):
        g, old = gradient(w, k), bases
        covariances = [0.99 * a + m * b for a, m, b in zip(covariances, masks, (g @ g.T, g.T @ g), strict=True)]
        if whitening.is_due(k):
            largest = [m * (m * each.diagonal()).max(1) for each, m in zip(covariances, masks, strict=True)]
            shifted = [a + whitening.SHIFT * np.diag(b.diagonal()) for a, b in zip(covariances, largest, strict=True)]
            bases = [np.linalg.qr(a @ basis)[0] for a, basis in zip(shifted, bases, strict=True)]
            square = (bases[0].T @ old[0]) ** 2 @ square @ (old[1].T @ bases[1]) ** 2
        left, right = bases
        rotated, size = left.T @ g @ right, max(np.sqrt(np.mean(w**2)), c.USUAL_SIZE)
        keep = 1 - 1 / (1 + c.SLOPE_MEMORY * k)
        descent, slope = keep * descent + np.sum((start - w) * g), keep * slope + size * abs(rotated).sum()
        estimate, size = max(estimate, c.DISTANCE_FACTOR * descent / slope), size * max(1, descent / slope / c.FAR)
        square = 0.99 * square + 0.01 * rotated**2
        roots = np.sqrt(square / (1 - 0.99**k))
        if k <= plan:
            ceiling = c.PLANNED_REACH / math.sqrt(plan + c.EXTRA_STEPS)
            rate = min(max(estimate, c.FIRST_SHARE * ceiling), ceiling * min(1, k / 5))
            rate *= min(1, (plan + 1 - k) / (plan + 1 - 5))
            momentum = 0.9 * momentum + 0.1 * g
            direction = left.T @ momentum @ right / (1 - 0.9**k)
        else:
            ceiling = c.OPEN_REACH / math.sqrt(k + c.EXTRA_STEPS)
            rate, direction = min(max(estimate, c.FIRST_SHARE * ceiling), ceiling * min(1, k / 10)), rotated
        if k <= plan + 1:
            z = x = w
        noise = min(1, abs(rotated).mean() / roots.mean())
        z = (
            z
            - rate * size * left @ (direction / (roots + c.DAMPING * roots.mean())) @ right.T
            - (c.NOISE_GROWTH * rate**2 * noise * z + decay * c.USUAL_SIZE * rate * w)
        )
        x = x + (z - x) * (c.AVERAGE_POWER + 1) / (k + c.AVERAGE_POWER)
        w = z if k <= plan else 0.9 * x + 0.1 * z
    return w


@pytest.mark.parametrize("plan", [None, 12, 30])
def test_a_stack_of_matrices_takes_the_steps_of_a_naive_loop(plan, device, route, monkeypatch):
    monkeypatch.setattr(whitening, "MAX_BLOCK", 4)
    random = np.random.default_rng(0)
    starts, noise = random.normal(size=(3, 6, 8)) * [[[1]], [[0.1]], [[0]]], random.normal(size=(31, 6, 8))

    def gradient(w, k):
        return np.tanh(w - 1).cumsum(0).cumsum(1) + noise[k]

    weights = [torch.tensor(each, device=device) for each in starts]
    optimizer = Optimizer(weights, steps=plan, weight_decay=0.3)
    for k in range(1, 31):
        for w in weights:
            w.grad = torch.tensor(gradient(w.cpu().numpy(), k), device=device)
        optimizer.step()
    for w, start in zip(weights, starts, strict=True):
        assert_allclose(w.cpu(), naive_run(start, gradient, 30, plan or 0, (3, 4), 0.3), atol=1e-8)
        assert abs(w.cpu().numpy() - start).max() > 0.01


def trained_loss(make, steps=150, unit=1.0, dtype=torch.float32):
    """Held-out loss of a small regression."""
    torch.manual_seed(0)
    net, X = nn.Sequential(nn.Linear(4, 24), nn.Tanh(), nn.Linear(24, 1)).to(dtype), torch.randn(steps + 30, 32, 4)
    y = (X[..., :1] * X[..., 1:2]).tanh() + X[..., 2:3] + 0.2 * torch.randn(steps + 30, 32, 1)
    optimizer = make(net.parameters())
    tuned = isinstance(optimizer, torch.optim.AdamW)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps) if tuned else None
    for k in range(steps):
        optimizer.zero_grad()
        (unit * mse_loss(net(X[k].to(dtype)).float(), y[k])).backward()
        optimizer.step()
        if scheduler:
            scheduler.step()
    return mse_loss(net(X[steps:].to(dtype)).float(), y[steps:]).item()


def test_it_trains_about_as_well_as_a_tuned_adamw_with_a_plan_with_none_and_past_one():
    tuned = min(trained_loss(partial(torch.optim.AdamW, lr=rate)) for rate in (0.01, 0.03, 0.1, 0.3))
    assert trained_loss(partial(Optimizer, steps=150)) < 1.1 * tuned
    assert trained_loss(Optimizer) < 1.25 * tuned
    assert trained_loss(partial(Optimizer, steps=50)) < min(1.3 * tuned, trained_loss(partial(Optimizer, steps=50), 50))


@pytest.mark.parametrize("unit", [2.0**-14, 2.0**30])
def test_the_scale_of_the_loss_has_no_effect(unit):
    assert trained_loss(Optimizer, 30, unit) == pytest.approx(trained_loss(Optimizer, 30), rel=2e-3)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_trains_as_float32_does(dtype):
    make = partial(Optimizer, steps=150)
    assert trained_loss(make, dtype=dtype) == pytest.approx(trained_loss(make), rel=0.1)


def test_steps_too_short_for_half_precision_add_up(device, route):
    ends = []
    for dtype in (torch.float32, torch.bfloat16):
        w = torch.ones(2, 2, dtype=dtype, device=device)
        optimizer, w.grad = Optimizer([w], lr=0.02), torch.eye(2).to(w)
        for _ in range(150):
            optimizer.step()
        assert optimizer.chosen_rate() < 2**-8
        ends.append(w[0, 0].item())
    assert ends[0] < 0.97 and ends[1] == pytest.approx(ends[0], abs=2**-8)


def test_a_gradient_scaler_skips_a_step_and_autocast_leaves_the_step_alone(device, route):
    def run(factors, scaled):
        task, scaler = Task(device, torch.float32), torch.amp.GradScaler(device, enabled=scaled)
        optimizer = Optimizer(task.net.parameters(), steps=10)
        for factor in factors:
            optimizer.zero_grad()
            scaler.scale(factor * cross_entropy(task.net(task.X[0]), task.y[0])).backward()
            with torch.autocast(device, torch.bfloat16, enabled=scaled):
                scaler.step(optimizer), scaler.update()
        return task.weights()

    assert_allclose(run((1, 1e38, 1, 1), True), run((1, 1, 1), False), atol=1e-6, equal_nan=False)


@pytest.mark.parametrize("plan", [None, 4, 20])
def test_a_state_loaded_into_a_running_optimizer_replaces_its_own(plan, route):
    def run(count, first):
        for k in range(first, first + count):
            for n, w in enumerate(weights):
                w.grad = None if (n, k) == (1, 1) else (w + k).sin()
            table.grad = torch.sparse_coo_tensor([[k % 5, 1]], (table[:2] + k).cos(), (5, 3), check_invariants=True)
            optimizer.step()
        return torch.cat([each.flatten() for each in (*weights, table)])

    torch.manual_seed(0)
    weights, table, file = [torch.randn(5, 3) for _ in range(4)], torch.randn(5, 3), io.BytesIO()
    optimizer = Optimizer([*weights, table], steps=plan)
    run(3, 0)
    torch.save([[*weights, table], optimizer.state_dict()], file)
    unbroken = run(5, 3)
    saved, state = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    torch._foreach_copy_([*weights, table], saved), optimizer.load_state_dict(state)
    assert torch.equal(run(5, 3), unbroken)


@pytest.mark.parametrize("plan", [None, 20])
def test_a_sparse_gradient_moves_only_its_rows_and_as_a_dense_one_would(plan, device, route, monkeypatch):
    monkeypatch.setattr(whitening, "MAX_SIDE", 0)  # rows that come and go are not rotated
    torch.manual_seed(0)
    table, rows = nn.Embedding(9, 3, sparse=True).to(device, torch.float64), torch.tensor([1, 4, 4, 7], device=device)
    before, dense = table.weight.detach().clone(), nn.Parameter(table.weight[[1, 4, 7]].detach())
    optimizer = Optimizer([table.weight, dense], steps=plan, weight_decay=0.1)
    for _ in range(15):
        optimizer.zero_grad()
        (table(rows).sin().sum() + dense[[0, 1, 1, 2]].sin().sum()).backward()
        optimizer.step()
    assert torch.allclose(table.weight[[1, 4, 7]], dense, rtol=0, atol=1e-12)
    assert (table.weight != before).all(1).nonzero().flatten().tolist() == [1, 4, 7]


def test_groups_have_their_own_factor_plan_and_decay_and_may_come_late():
    def run(groups, **settings):
        weights = [torch.eye(3, dtype=torch.float64) for _ in groups]
        optimizer = Optimizer([{"params": w, **own} for w, own in zip(weights, groups, strict=True)], **settings)
        for k in range(12):
            for w in weights:
                w.grad = (w.cumsum(0) + k).sin()
            optimizer.step()
        return torch.stack(weights)

    together = run([{}, {"lr": 0.5}, {"lr": 0}, {"weight_decay": 1.0}, {"total_steps": 30}], steps=12)
    apart = [run([{}], **{"steps": 12} | own) for own in ({}, {"lr": 0.5}, {"weight_decay": 1.0}, {"steps": 30})]
    assert torch.equal(together[[0, 1, 3, 4]], torch.cat(apart)) and len(together.unique(dim=0)) == 5
    assert torch.equal(together[2], torch.eye(3).double())

    task = Task()
    task.run(optimizer := Optimizer(task.net[3].parameters(), steps=20), 3)
    frozen, late = copy.deepcopy(task.net[0].requires_grad_(False)), task.net[0]
    late.zero_grad(), late.weight.requires_grad_(True)
    optimizer.add_param_group({"params": late.parameters()})
    task.run(optimizer, 3)
    assert torch.equal(late.bias, frozen.bias) and not torch.equal(late.weight, frozen.weight)


@pytest.mark.parametrize("shape", [(), (0, 3), (1, 1), (1, 5, 4), (131, 2), (4, 3, 2, 2)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64])
def test_any_tensor_reaches_its_target_from_zero(shape, dtype, device):
    torch.manual_seed(0)
    target = torch.randn(shape, dtype=dtype).to(device)
    w = torch.zeros_like(target, memory_format=torch.channels_last if len(shape) == 4 else torch.preserve_format)
    optimizer = Optimizer([w], steps=150)
    for _ in range(150):
        w.grad = w - target
        optimizer.step()
    assert torch.allclose(w, target, atol=0.1)


@pytest.mark.parametrize("steps", [None, 30])
def test_weights_that_a_mask_has_pruned_stay_at_zero(steps, route):
    random = torch.Generator().manual_seed(0)
    target, mask = torch.randn(8, 8, generator=random), torch.rand(8, 8, generator=random) < 0.5
    w = 0.1 * mask
    optimizer = Optimizer([w], steps=steps)
    for _ in range(30):
        w.grad = (w - target) * mask
        optimizer.step()
    assert not w[~mask].any() and (w[mask] != 0.1).all()


def test_zero_gradients_move_nothing_and_a_nan_stays_in_its_tensor(route):
    weights = [torch.ones(3, 3) for _ in range(3)]
    optimizer = Optimizer(weights, steps=10)
    for w, value in zip(weights, (0, math.nan, 1), strict=True):
        w.grad = torch.full_like(w, value)
    for _ in range(12):
        optimizer.step()
    assert (weights[0] == 1).all() and weights[1].isnan().all() and (weights[2] < 1).all()


def test_state_follows_a_model_to_another_type(device):
    task, same = Task(), Task()
    task.run(optimizer := Optimizer(task.net.parameters(), steps=9), 3)
    task.net.to(device, torch.float32)
    task.X, task.y = task.X.to(device, torch.float32), task.y.to(device)
    assert_allclose(task.run(optimizer, 3), same.run(Optimizer(same.net.parameters(), steps=9), 6)[3:], atol=1e-3)


def test_the_chosen_rate_is_the_length_of_a_step_along_a_steady_gradient():
    w, other = torch.zeros(4, dtype=torch.float64), torch.ones(2, 2, dtype=torch.float64)
    optimizer, w.grad, other.grad = Optimizer([w, other], steps=50), torch.ones_like(w), torch.ones_like(other)
    assert optimizer.chosen_rate() == 0
    optimizer.step()
    assert_allclose(-w, optimizer.chosen_rate(w) / (1 + rate_free.DAMPING))
    assert optimizer.chosen_rate() == pytest.approx(math.sqrt(optimizer.chosen_rate(w) * optimizer.chosen_rate(other)))


def test_off_the_cpu_like_tensors_share_each_operation_and_nothing_is_read_back(monkeypatch):
    """The meta device holds no values."""
    calls, propose = [], rate_free.RateFree.propose
    monkeypatch.setattr(rate_free.RateFree, "propose", lambda *given: calls.append(given[2].shape) or propose(*given))
    weights = [torch.ones(shape, dtype=torch.bfloat16, device="meta") for shape in [(256, 256), (256,)] * 6]
    for w in weights:
        w.grad = torch.ones_like(w)
    optimizer = Optimizer(weights, steps=1, weight_decay=0.1)
    optimizer.step(), optimizer.step()
    assert calls == [(6, 256, 256), (6, 256, 1)] * 2


@pytest.mark.parametrize(("shape", "most"), [((4096, 4096), 3.13), ((50_257, 768), 3.01), ((8192, 1), 19.1)])
def test_the_state_of_a_large_layer_is_a_few_times_its_size(shape, most):
    w = torch.ones(shape, device="meta")
    optimizer, w.grad = Optimizer([w]), torch.ones_like(w)
    optimizer.step()
    assert sum(each.numel() for each in optimizer.state[w].values() if torch.is_tensor(each)) < most * w.numel()


def test_a_rate_given_as_the_factor_is_warned_of():
    task = Task()
    with pytest.warns(UserWarning, match="1000 times too slowly"):
        task.run(Optimizer(task.net.parameters(), lr=1e-3), 1)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        *((partial(Optimizer, steps=steps), "whole number") for steps in (0, -1, 2.5, True, "9")),
        (partial(Optimizer, rule="adam", lr=0.1, steps=5), "steps is for the rate-free rule"),
        (partial(Optimizer, rule=1e-3), "second argument is a rule"),
        (partial(Optimizer, betas=(0.9, 1.0)), "beta2"),
        (lambda weights: Optimizer([{"params": weights, "steps": 5}]), "total_steps"),
        (lambda weights: Optimizer(weights, "adam", lr=0.1).chosen_rate(), "group's lr"),
        (lambda weights: Optimizer(weights).chosen_rate(torch.ones(1)), "one of this optimizer's"),
    ],
)
def test_bad_input_is_refused(attempt, message):
    with pytest.raises(talweg.InputError, match=message):
        attempt([torch.ones(1)])
