"""The optimizer against torch.optim where both have a rule, and against `minimize` where PyTorch has none."""

import copy
import doctest
import io
from collections import Counter
from functools import partial

import numpy as np
import pytest
import torch
from networks import EVERY, OURS_ALONE, SHARED, Task
from numpy.testing import assert_allclose
from torch import nn
from torch.nn.functional import cross_entropy
from torch.nn.utils import parameters_to_vector
from torch.optim import lr_scheduler

import talweg
import talweg.torch
from talweg import optim, schedules
from talweg.torch import Optimizer, fused, rule_steps


def pair(name, device):
    """Two tasks alike, each with a way to make its optimizer."""
    rule, theirs = SHARED[name]
    return [(Task(device), partial(Optimizer, rule=rule)), (Task(device), theirs)]


@pytest.fixture(autouse=True)
def exact_convolutions(monkeypatch):
    """cuDNN would round to TF32, and sum in any order."""
    monkeypatch.setattr(torch.backends.cudnn, "enabled", False)


@pytest.fixture(params=["fused", "lists", "joined"])
def route(request, monkeypatch):
    """On the CPU too, take the way of other devices. Small sizes bring out the threads and the batches."""
    monkeypatch.setattr(fused, "MIN_WORK", 5)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    monkeypatch.setattr(rule_steps, "MAX_JOINED", 30)
    monkeypatch.setattr(rule_steps, "MAX_LISTED", 30)
    if request.param != "fused":
        monkeypatch.setattr(fused, "TYPES", {})
    if request.param == "joined":
        monkeypatch.setattr(rule_steps, "_step_lists", rule_steps._step_joined)


@pytest.mark.parametrize("name", SHARED)
def test_trajectories_equal_pytorchs(name, device, route):
    ours, theirs = (task.run(make(task.net.parameters()), 40) for task, make in pair(name, device))
    assert_allclose(ours, theirs, rtol=0, atol=1e-10)
    assert abs(ours[-1] - ours[0]).max() > 0.1


@pytest.mark.parametrize("name", ["momentum", "adam", "gradient-descent"])
def test_groups_late_groups_frozen_parameters_and_channels_last(name, device, route):
    paths = []
    for task, make in pair(name, device):
        conv, line = task.net[0].to(memory_format=torch.channels_last), task.net[3]
        own = {"adam": {"betas": (0.5, 0.9), "eps": 1e-3}, "momentum": {"momentum": 0.5}}.get(name, {})
        optimizer = make([{"params": [conv.weight, conv.bias], "weight_decay": 0.1}])
        conv.bias.requires_grad_(False)
        path = [task.run(optimizer, 3)]
        optimizer.add_param_group({"params": line.parameters(), "lr": 0.03, "name": "head", **own})
        line.zero_grad()
        conv.bias.requires_grad_(True)
        path.append(task.run(optimizer, 3))
        conv.weight.requires_grad_(False)
        paths.append(np.vstack([*path, task.run(optimizer, 3)]))
    assert_allclose(*paths, rtol=0, atol=1e-10)


@pytest.mark.parametrize("name", ["momentum", "adam"])
@pytest.mark.parametrize(
    "scheduler",
    [
        partial(lr_scheduler.OneCycleLR, max_lr=0.1, total_steps=13),
        partial(lr_scheduler.LambdaLR, lr_lambda=lambda k: k / 10),
        partial(lr_scheduler.CosineAnnealingWarmRestarts, T_0=4),
        partial(lr_scheduler.ReduceLROnPlateau, patience=2, factor=0.5),
    ],
)
def test_pytorchs_schedulers_drive_it(name, scheduler, device):
    paths = []
    for task, make in pair(name, device):
        pace = scheduler(optimizer := make(task.net.parameters()))
        paths.append(task.run(optimizer, 12, partial(pace.step, *[1.0] * hasattr(pace, "patience"))))
    assert_allclose(*paths, rtol=0, atol=1e-10)


@pytest.mark.parametrize("name", OURS_ALONE)
def test_methods_that_pytorch_lacks_take_the_steps_of_minimize(name, device):
    rng = np.random.default_rng(0)
    A, start = torch.tensor(rng.standard_normal((20, 6)), device=device), rng.standard_normal(6)

    def f(w):
        return (A @ w - 1).square().add(1).sqrt().mean()

    def both(x):
        w = torch.tensor(x, device=device, requires_grad=True)
        value = f(w) + 0.05 * w @ w
        return value.item(), torch.autograd.grad(value, w)[0].cpu().numpy()

    def closure():
        optimizer.zero_grad()
        (loss := f(torch.cat(pieces))).backward()
        return loss

    expected = talweg.minimize(both, start, jac=True, optimizer=OURS_ALONE[name], max_iter=8, tol=0)
    pieces = [
        nn.Parameter(each.clone()) for each in torch.tensor(start, device=device).split(6 if "full" in name else 4)
    ]
    optimizer = Optimizer(pieces, OURS_ALONE[name], weight_decay=0.1)
    for _ in range(8):
        before = f(torch.cat(pieces))
        assert optimizer.step(closure) == before
    outside = parameters_to_vector(pieces)
    with optimizer.answer():
        assert_allclose(parameters_to_vector(pieces).tolist(), expected.x, rtol=0, atol=1e-8)
    assert torch.equal(parameters_to_vector(pieces), outside)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("name", EVERY)
def test_a_saved_or_copied_run_equals_an_unbroken_one(name, dtype, device):
    def begin():
        task = Task(device, dtype)
        groups = [{"params": task.net[0].parameters()}, {"params": task.net[3].parameters(), "lr": np.float64(0.02)}]
        return task, Optimizer(groups, EVERY[name], **{"block_size": 12} if name == "natural-gradient" else {})

    def finish(task, optimizer):
        path = task.run(optimizer, 3)
        with optimizer.answer():
            return np.vstack([path, task.weights()])

    task, optimizer = begin()
    start, file = task.run(optimizer, 4), io.BytesIO()
    torch.save([task.net.state_dict(), optimizer.state_dict()], file)
    copied = copy.deepcopy((task, optimizer))
    unbroken = finish(task, optimizer)
    task, optimizer = begin()
    weights, state = torch.load(io.BytesIO(file.getvalue()), "cpu", weights_only=True)
    task.net.load_state_dict(weights), optimizer.load_state_dict(state)
    task.steps = 4
    assert np.isfinite(unbroken).all() and (unbroken[-1] != start[-1]).any()
    assert_allclose(finish(task, optimizer), unbroken, rtol=0, atol=0 if device == "cpu" else 1e-5, equal_nan=False)
    assert_allclose(finish(*copied), unbroken, rtol=0, atol=0 if device == "cpu" else 1e-5)


@pytest.mark.parametrize("name", ["sgd", "momentum", "adagrad"])
def test_sparse_gradients_move_as_in_pytorch(name, device):
    tables = []
    for _, make in pair(name, device):
        torch.manual_seed(0)
        tables.append(table := nn.Embedding(9, 3, sparse=True).to(device, torch.float64))
        optimizer = make(table.parameters())
        for rows in ([1, 1, 2], [2, 5], [7], [1, 7, 7]):
            optimizer.zero_grad()
            table(torch.tensor(rows, device=device)).sin().sum().backward()
            with torch.sparse.check_sparse_tensor_invariants():
                optimizer.step()
    assert torch.allclose(tables[0].weight, tables[1].weight, rtol=0, atol=1e-10)


@pytest.mark.parametrize("kind", ["strided", "transposed", "other order", "complex", "scalar", "empty"])
def test_any_tensor_moves_as_in_pytorch_and_nothing_beside_it(kind, device):
    wholes = []
    for _, make in pair("adam", device):
        torch.manual_seed(0)
        wholes.append(whole := torch.randn(4, 6, dtype=torch.cdouble if kind == "complex" else torch.double).to(device))
        views = {"strided": whole[::2, 1::2], "transposed": whole.T, "scalar": whole[1, 1], "empty": whole[:0]}
        optimizer = make([w := views.get(kind, whole)])
        for _ in range(3):
            w.grad = w.sin().T.contiguous().T if kind == "other order" else w.sin()
            optimizer.step()
    assert torch.allclose(*wholes, rtol=0, atol=1e-10)


def test_half_precision_keeps_its_state_in_float32(device):
    w = torch.zeros(3, dtype=torch.float16, device=device)
    optimizer, w.grad = Optimizer([w], optim.Adam(0.01)), torch.tensor([0, 1e-4, 6e4]).to(w)
    optimizer.step()  # g² is below and above what float16 holds, and ε is zero there
    assert w.tolist() == pytest.approx([0, -0.01, -0.01], rel=1e-3)


def test_state_follows_a_model_to_another_type_and_layout(device):
    task, same = Task(), Task()
    optimizer = Optimizer(task.net.parameters(), optim.Adam(0.01))
    task.run(optimizer, 3)
    task.net.to(device, torch.float32, memory_format=torch.channels_last)
    task.X, task.y = task.X.to(device, torch.float32), task.y.to(device)
    expected = same.run(torch.optim.Adam(same.net.parameters(), 0.01), 6)[3:]
    assert_allclose(task.run(optimizer, 3), expected, atol=1e-4)


def test_a_gradient_scaler_unscales_and_skips(device):
    weights = []
    for rule, theirs in [(optim.Adam(0.01), None), (None, partial(torch.optim.Adam, lr=0.01))]:
        task, scaler = Task(device, torch.float32), torch.amp.GradScaler(device)
        optimizer = theirs(task.net.parameters()) if theirs else Optimizer(task.net.parameters(), rule)
        for factor in (1, 1e38, 1, 1):
            optimizer.zero_grad()
            scaler.scale(factor * cross_entropy(task.net(task.X[0]), task.y[0])).backward()
            scaler.step(optimizer), scaler.update()
        weights.append(task.weights())
    assert_allclose(*weights, atol=1e-6, equal_nan=False)


@pytest.mark.parametrize("name", ["adam", "nesterov-1983", "full-adagrad"])
def test_autograd_refuses_a_graph_from_before_the_step(name, device):
    w = torch.ones(3, device=device, requires_grad=True)
    (loss := w @ w).backward(retain_graph=True)
    Optimizer([w], EVERY[name]).step()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_users_rule_runs_fused_or_on_arrays_and_may_assign_in_place(device, route):
    class RMSProp(optim.Rule):
        slots = 2
        alpha: float = 0.99

        def step(self, w, g, state, rate, k):
            square, _ = state
            square *= self.alpha
            square += (1 - self.alpha) * g * g
            g /= optim.sqrt(square) + 1e-8
            w -= rate * optim.sign(g) * abs(g)
            return w, (square, 0.1)

    ours, theirs = Task(device), Task(device)
    path = ours.run(Optimizer([{"params": ours.net.parameters(), "alpha": 0.9}], RMSProp(0.01)), 10)
    assert_allclose(path, theirs.run(torch.optim.RMSprop(theirs.net.parameters(), 0.01, 0.9), 10), atol=1e-10)
    assert torch.allclose(ours.net[3].weight.grad, theirs.net[3].weight.grad)


def test_a_users_rule_may_keep_the_old_weight_and_test_the_step_number(device, route):
    class Ball(optim.Rule):
        slots = 1

        def step(self, w, g, state, rate, k):
            before = w
            w -= rate * g - optim.where((k > 1) & (g > 0), 0.5 * (w - state[0]), 0.0)
            return w, (before,)

    w = torch.zeros(2, dtype=torch.float64, device=device)
    optimizer, w.grad = Optimizer([w], Ball(1.0)), torch.tensor([1.0, -1.0]).to(w)
    for _ in range(3):
        optimizer.step()
    assert w.tolist() == [-1 - 1.5 - 1.75, 3]


def test_a_gradient_of_zeros_that_has_no_memory_is_not_read():
    w = torch.ones(3, requires_grad=True)
    w.sgn().sum().backward()
    Optimizer([w], optim.SGD(0.5), weight_decay=1).step()
    assert w.tolist() == [0.5] * 3


@pytest.mark.parametrize("name", [*SHARED, "heavy-ball", "nesterov-1983", "averaged-sgd", "schedule"])
def test_a_step_reads_nothing_back_from_the_device(name):
    """The meta device holds no values, and refuses any tensor that was left on the CPU."""
    w = torch.ones(3, 2, dtype=torch.bfloat16, device="meta")
    optimizer, w.grad = Optimizer([w], EVERY[name], weight_decay=0.1), torch.ones_like(w)
    optimizer.step(), optimizer.step()
    assert optimizer.state[w]["step"] == 2


def test_hooks_around_loading_take_effect():
    w = torch.ones(2)
    optimizer, w.grad = Optimizer([w], optim.Adam(0.1)), torch.ones(2)
    optimizer.step()
    optimizer.register_load_state_dict_pre_hook(lambda _, saved: saved["wrapped"])
    optimizer.register_load_state_dict_post_hook(lambda own: own.state[w].update(step=own.state[w]["step"] + 5))
    optimizer.load_state_dict({"wrapped": optimizer.state_dict()})
    assert optimizer.state[w]["step"] == 6


def test_autocast_around_a_step_hides_no_weights_and_rounds_no_rate(device):
    line, x = nn.Linear(1, 1, bias=False).to(device), torch.ones(1, 1, device=device)
    nn.init.ones_(line.weight)

    def closure():
        optimizer.zero_grad()
        (loss := line(x).float().square().sum()).backward()
        return loss

    w = torch.zeros(1, device=device)
    learning, w.grad = Optimizer([w], optim.Hypergradient(1.0, hyper_rate=1.0)), torch.full_like(w, 301)
    with torch.autocast(device, torch.float16):
        (optimizer := Optimizer(line.parameters(), optim.NewtonRate(0.25))).step(closure)
        learning.step(), learning.step()
    assert line.weight.item() == pytest.approx(0, abs=1e-2)
    assert learning.param_groups[0]["lr"] == 1 + 301**2


@pytest.mark.parametrize(("search", "most"), [(optim.Armijo(), 5), (optim.GoldenSection(), 60)])
def test_a_search_does_not_chase_the_rounding_of_float32(search, most):
    torch.manual_seed(0)
    line, X, y, losses = nn.Linear(4, 1), torch.randn(50, 4), torch.randn(50, 1), []

    def closure():
        optimizer.zero_grad()
        losses.append((line(X) - y).square().mean())
        losses[-1].backward()
        return losses[-1]

    optimizer = Optimizer(line.parameters(), optim.GradientDescent(search=search))
    for _ in range(30):
        optimizer.step(closure)
    assert len(losses) < 30 * most and min(losses) < losses[0]


def test_natural_gradient_leaves_a_parameter_that_was_frozen_with_its_old_gradient(device):
    task = Task(device)
    task.run(optimizer := Optimizer(task.net.parameters(), EVERY["natural-gradient"]), 1)
    bias = task.net[3].bias.requires_grad_(False)
    before, optimizer.zero_grad = bias.clone(), partial(optimizer.zero_grad, set_to_none=False)
    assert np.isfinite(task.run(optimizer, 1)).all() and torch.equal(bias, before)


def test_a_rule_with_its_own_weight_decay_is_not_decayed_twice():
    class Shrinking(optim.Rule):
        weight_decay: float = 0.25

        def step(self, w, g, state, rate, k):
            return (1 - self.weight_decay) * w - rate * g, state

    w = torch.ones(1)
    w.grad = torch.zeros(1)
    Optimizer([w], Shrinking(1.0)).step()
    Optimizer([w], Shrinking(1.0), weight_decay=0.5).step()
    assert w.item() == 0.75 * 0.5


def test_an_edited_rule_never_runs_its_old_kernel():
    for function in (optim.exp, optim.log, np.tanh, lambda g: g**2, lambda g: optim.clip(g, 0.6, 1.5) * (g > 1)):

        class Edited(optim.Rule):
            def step(self, w, g, state, rate, k, function=function):
                return w - rate * function(g), state

        w = torch.zeros(3)
        w.grad = torch.tensor([0.5, 1.25, 2.0])
        Optimizer([w], Edited(1.0)).step()
        assert_allclose(w.numpy(), -function(w.grad.numpy()), rtol=1e-6)


def test_cpu_tensors_take_one_kernel_call_and_two_slots(monkeypatch):
    calls, kernel, task = Counter(), fused.step, Task(dtype=torch.float32)
    monkeypatch.setattr(fused, "step", lambda *arguments: calls.update(["kernel"]) or kernel(*arguments))
    monkeypatch.setattr(rule_steps, "_step_lists", None)
    task.net.to(memory_format=torch.channels_last)
    task.run(optimizer := Optimizer(task.net.parameters(), optim.Adam(0.01)), 2)
    assert calls["kernel"] == 2
    assert all(set(state) == {"step", "slot0", "slot1"} for state in optimizer.state.values())


def test_lr_shows_a_learned_or_scheduled_rate_and_a_scheduler_multiplies_it():
    w = torch.ones(1, dtype=torch.float64)
    optimizer, w.grad = Optimizer([w], optim.Hypergradient(0.5, hyper_rate=0.25)), torch.ones_like(w)
    optimizer.step(), optimizer.step()
    assert optimizer.param_groups[0]["lr"] == 0.75
    optimizer.param_groups[0]["lr"] /= 2
    optimizer.step()
    assert w.item() == 1 - 0.5 - 0.75 - (0.375 + 0.25)

    groups = [{"params": [w]}, {"params": [torch.ones(1)], "lr": 2.0}]
    optimizer, seen = Optimizer(groups, optim.SGD(schedules.Warmup(schedules.Inverse(1.0), steps=2))), []
    halving = lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=0)
    for value in (1, 1, 0, 0):
        seen.append([group["lr"] for group in optimizer.param_groups])
        optimizer.step(), halving.step(value)
    assert_allclose(seen, np.outer([1 / 2, 1, 1 / 2 / 2, 1 / 3 / 2], [1, 2]))


def test_a_closure_sees_one_dropout_a_step_and_its_failure_moves_nothing(device):
    w, masks = torch.ones(50, device=device, requires_grad=True), []

    def closure():
        optimizer.zero_grad()
        masks.append(nn.functional.dropout(torch.ones_like(w)))
        assert len(masks) < 17
        (loss := (masks[-1] * w - 3).square().mean()).backward()
        return loss

    optimizer = Optimizer([w], optim.NewtonRate(1.0))
    optimizer.step(closure)
    assert torch.allclose(w[masks[0] > 0], torch.tensor(1.5), atol=1e-2)  # exact on a quadratic
    optimizer.step(closure)
    assert [torch.equal(mask, masks[0]) for mask in masks] == [True] * 7 + [False] * 7
    before = w.clone()
    with pytest.raises(AssertionError):
        optimizer.step(closure)
    assert torch.equal(w, before)


def test_natural_gradient_nears_newtons_step_on_a_logistic_model(device):
    torch.manual_seed(0)
    X, y = (torch.randn(200, 3).cumsum(1) * torch.tensor([1, 10, 0.1])).to(device), torch.rand(200).round().to(device)
    w = torch.tensor([0.5, 0.1, -2.0], device=device, requires_grad=True)
    optimizer, model = (
        Optimizer([w], optim.NaturalGradient(1.0, momentum=0)),
        torch.distributions.Bernoulli(logits=X @ w),
    )
    before, random = w.detach().clone(), torch.get_rng_state()
    optimizer.observe(model, draws=400), optimizer.observe(model, draws=400)
    (-model.log_prob(y).mean()).backward()
    optimizer.step()
    hessian = X.T * model.variance.detach() @ X / 200
    newton = -torch.linalg.solve(hessian, w.grad)
    error = w.detach() - before - newton
    assert error @ hessian @ error < 0.15**2 * newton @ hessian @ newton
    assert torch.equal(torch.get_rng_state(), random)


def test_blocks_are_optimised_as_if_they_were_parameters(device):
    whole = torch.randn(3, 4, dtype=torch.float64, device=device)
    rows, rule = [each.clone() for each in whole], optim.FullAdaGrad(0.1)
    for optimizer, tensors in [(Optimizer([whole], rule, block_size=4), [whole]), (Optimizer(rows, rule), rows)]:
        for k in range(6):
            for each in tensors:
                each.grad = (each + k).sin()
            optimizer.step()
    assert torch.allclose(whole, torch.stack(rows), rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    ("rule", "keys", "message"),
    [
        (optim.Adam(), {}, "no automatic rate"),
        ("hypergradient", {}, "no automatic rate"),
        ("auto", {}, "linear models"),
        (torch.optim.Adam, {}, "not known"),
        (optim.SAGA(0.1), {}, "rows of a linear model"),
        (optim.Newton(), {}, "whole Hessian"),
        (optim.SGD(schedules.Plateau(0.1)), {}, "ReduceLROnPlateau"),
        (optim.SGD(0.1), {"lr": -1}, "lr must be"),
        (optim.SGD(0.1), {"rate": 1}, "write 'lr'"),
        (optim.SGD(0.1), {"momentum": 2}, "momentum of SGD"),
        (optim.SGD(0.1), {"maximize": True}, "would ignore"),
        (optim.Adam(0.1), {"momentum": 0.5}, "would ignore"),
        (optim.Adam(0.1, decay=0.1), {"weight_decay": 0}, "set the key 'decay'"),
        (optim.FullAdaGrad(0.1), {}, r"at most 1,000 numbers.*\(1001,\)"),
        (optim.FullAdaGrad(0.1), {"block_size": 1001}, "from 1 to 1,000"),
    ],
)
def test_what_cannot_run_is_refused_at_once(rule, keys, message):
    with pytest.raises(talweg.InputError, match=message):
        Optimizer([{"params": [torch.ones(1001, requires_grad=True)], **keys}], rule)


@pytest.mark.filterwarnings("ignore:optimizer contains a parameter group with duplicate")
def test_a_refusal_later_loses_nothing():
    task = Task()
    before, make = task.weights(), partial(Optimizer, list(task.net.parameters()))
    task.closure(adam := Optimizer([{"params": task.net.parameters(), "lr": 0.1}], "adam"))
    for attempt, message in [
        (make(optim.NewtonRate(0.1)).step, "closure"),
        (make(optim.GradientDescent(search=optim.Armijo())).step, "closure"),
        (make(optim.NaturalGradient(0.1)).step, "observe"),
        (partial(adam.add_param_group, {"params": [torch.ones(1)]}), "no automatic rate"),
        (partial(adam.add_param_group, {"params": [torch.ones(1)] * 2, "lr": 1}), "in its group twice"),
        (partial(adam.load_state_dict, make(optim.SGD(0.1)).state_dict()), "saved by SGD"),
        (partial(adam.load_state_dict, torch.optim.Adam(task.net.parameters()).state_dict()), "another optimizer"),
        (partial(adam.load_state_dict, make(optim.Adam(schedules.Inverse(1.0))).state_dict()), "schedule"),
    ]:
        with pytest.raises(talweg.InputError, match=message):
            attempt()
    assert (task.weights() == before).all() and len(adam.param_groups) == 1
    adam.step()
    other = [torch.ones(2, dtype=torch.float64) for _ in range(4)]
    other[0].grad = other[0].clone()
    (wrong := Optimizer(other, optim.Adam(0.1))).load_state_dict(adam.state_dict())
    with pytest.raises(talweg.InputError, match=r"shape \(2,\), but its state"):
        wrong.step()


@pytest.mark.parametrize("module", [talweg.torch.optimizer, talweg.torch.diagnostics])
def test_docstring_examples_run(module):
    assert not doctest.testmod(module).failed
