"""What programs do around any PyTorch optimizer: edit weights, schedule rates, and save distributed checkpoints."""

import copy
from functools import partial

import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as checkpoint
from networks import EVERY, Task
from numpy.testing import assert_allclose, assert_array_equal
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_state_dict, set_state_dict
from torch.optim import lr_scheduler

import talweg
from talweg import optim, schedules
from talweg.torch import Optimizer

REMEMBERING = ["heavy-ball", "nesterov-1983", "restart", "backtracking", "averaged-sgd", "averaged-nesterov"]


def prune(task):
    task.net[3].weight.data[:, ::2] = 0


def clamp(task):
    with torch.no_grad():
        task.net[3].weight.clamp_(-0.1, 0.1)


def reload(task):
    if task.steps == 3:
        task.net.load_state_dict(Task().net.state_dict())


@pytest.mark.parametrize("edit", [prune, clamp, reload])
def test_heavy_ball_meets_edits_as_pytorchs_momentum_does(edit):
    ours, theirs = Task(), Task()
    path = ours.run(Optimizer(ours.net.parameters(), optim.HeavyBall(0.1, 0.9)), 8, partial(edit, ours))
    expected = theirs.run(torch.optim.SGD(theirs.net.parameters(), 0.1, 0.9), 8, partial(edit, theirs))
    assert_allclose(path, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("name", ["heavy-ball", "nesterov-1983", "restart"])
def test_an_edit_moves_the_rest_of_the_path_by_as_much(name):
    def end(edit):
        w = torch.zeros(2, dtype=torch.float64)
        optimizer, w.grad = Optimizer([w], EVERY[name]), torch.ones_like(w)
        for k in range(8):
            optimizer.step()
            w[0] += edit * (k == 3)
        return w

    assert_allclose(end(100.0) - end(0.0), [100, 0], atol=1e-12)


@pytest.mark.parametrize("name", REMEMBERING)
def test_the_answer_keeps_pruned_and_reloaded_weights(name):
    task = Task()
    task.run(optimizer := Optimizer(task.net.parameters(), EVERY[name]), 5)
    task.run(optimizer, 3, partial(prune, task))
    with optimizer.answer():
        assert not task.net[3].weight[:, ::2].any()
    task.net.load_state_dict(Task().net.state_dict())
    with optimizer.answer():
        assert_array_equal(task.weights(), Task().weights())


def test_an_edited_coordinate_begins_its_mean_again():
    w = torch.zeros(2, dtype=torch.float64)
    optimizer, w.grad = Optimizer([w], optim.SGD(1.0, average=True)), -torch.ones_like(w)
    for k in range(6):
        optimizer.step()
        if k == 2:
            w[0] = 100
    with optimizer.answer():
        assert_allclose(w, [np.mean([100, 101, 102]), np.mean(range(6))])


SCHEDULERS = [
    partial(lr_scheduler.LambdaLR, lr_lambda=lambda k: 0.9**k),
    partial(lr_scheduler.StepLR, step_size=2, gamma=0.5),
    partial(lr_scheduler.LinearLR, start_factor=0.25),
    partial(lr_scheduler.CosineAnnealingLR, T_max=6, eta_min=0.1),
    partial(lr_scheduler.CosineAnnealingWarmRestarts, T_0=3),
    partial(lr_scheduler.OneCycleLR, max_lr=2.0, total_steps=9, cycle_momentum=False),
    partial(lr_scheduler.CyclicLR, base_lr=0.2, max_lr=1.0, step_size_up=2, cycle_momentum=False),
    lambda each: lr_scheduler.SequentialLR(
        each, [lr_scheduler.ExponentialLR(each, 0.5), lr_scheduler.LambdaLR(each, lambda k: 1 / (k + 1))], [3]
    ),
]


@pytest.mark.parametrize("scheduler", SCHEDULERS)
def test_a_warmup_multiplies_the_rates_of_any_scheduler(scheduler):
    def rates(make):
        w, found = torch.zeros(1, dtype=torch.float64), []
        optimizer, w.grad = make([w]), -torch.ones_like(w)
        pace = scheduler(optimizer)
        for k in range(8):
            if k == 2:
                optimizer.load_state_dict(copy.deepcopy(optimizer).state_dict())
            optimizer.step(), pace.step()
            found.append(w.item())
        return np.diff(found, prepend=0)

    ours = rates(partial(Optimizer, rule=optim.SGD(schedules.Warmup(0.5, 4))))
    assert_allclose(ours, rates(partial(torch.optim.SGD, lr=0.5)) * np.minimum(np.arange(1, 9) / 4, 1), atol=1e-12)


def test_state_that_was_saved_with_the_product_in_lr_goes_on_with_it():
    w = torch.zeros(1, dtype=torch.float64)
    optimizer, w.grad = Optimizer([w], optim.SGD(schedules.Warmup(1.0, 4))), -torch.ones_like(w)
    saved = optimizer.state_dict()
    del saved["param_groups"][0]["lr_is_nominal"]
    saved["param_groups"][0].update(steps=1, lr=0.25, lr_scale=0.5, initial_lr=0.25)
    pace = lr_scheduler.ExponentialLR(optimizer, 0.5)
    optimizer.load_state_dict(saved)
    optimizer.step(), pace.step(), optimizer.step()
    assert w.item() == 0.5 / 2 + 0.75 / 4


@pytest.mark.filterwarnings("ignore:torch.distributed is", "ignore:TypedStorage")
@pytest.mark.parametrize("name", EVERY)
def test_a_distributed_checkpoint_resumes_to_the_same_steps(name, tmp_path):
    def begin():
        task = Task()
        groups = [{"params": task.net[0].parameters()}, {"params": task.net[3].parameters(), "lr": 0.02}]
        return task, Optimizer(groups, EVERY[name], **{"block_size": 12} if name == "natural-gradient" else {})

    def finish(task, optimizer):
        path = task.run(optimizer, 3)
        with optimizer.answer():
            return np.vstack([path, task.weights()])

    for steps, flat in [(0, False), (1, True), (5, False)]:
        options, folder = StateDictOptions(flatten_optimizer_state_dict=flat), tmp_path / str(steps)
        runs = (unbroken, saving, resumed) = begin(), begin(), begin()
        for task, optimizer in (unbroken, saving):
            task.run(optimizer, steps)
        saved, loaded = (
            dict(zip(("model", "optimizer"), get_state_dict(task.net, optimizer, options=options), strict=True))
            for task, optimizer in (saving, resumed)
        )
        checkpoint.save(saved, checkpoint_id=folder, no_dist=True)
        checkpoint.load(loaded, checkpoint_id=folder, no_dist=True)
        task, optimizer = resumed
        set_state_dict(
            task.net, optimizer, model_state_dict=loaded["model"], optim_state_dict=loaded["optimizer"], options=options
        )
        task.steps = steps
        expected, *others = (finish(*run) for run in runs)
        assert_array_equal(others, [expected] * 2)


@pytest.mark.parametrize(
    ("rule", "theirs", "keys"),
    [
        ("adam", torch.optim.Adam, {"lr": 0.02, "betas": (0.8, 0.9), "eps": 1e-3, "amsgrad": True}),
        (optim.SGD(5.0), torch.optim.SGD, {"lr": torch.tensor(0.125), "momentum": 0.9, "nesterov": True}),
    ],
)
def test_it_takes_pytorchs_keywords(rule, theirs, keys):
    one, other = Task(), Task()
    path = one.run(Optimizer(one.net.parameters(), rule, **keys), 5)
    assert_allclose(path, other.run(theirs(other.net.parameters(), **keys), 5), rtol=0, atol=1e-10)
    with pytest.raises(talweg.InputError, match="no setting 'maximize'"):
        Optimizer(one.net.parameters(), rule, maximize=True, **keys)


def test_step_hooks_run_also_on_a_copy():
    w, seen = torch.zeros(1), []
    w.grad = torch.ones(1)
    optimizer = copy.deepcopy(Optimizer([w], "heavy-ball", lr=0.5))
    (w,) = optimizer.param_groups[0]["params"]
    optimizer.register_step_pre_hook(lambda *_: seen.append(w.item()))
    optimizer.register_step_post_hook(lambda *_: seen.append(w.item()))
    optimizer.step()
    assert seen == [0, -0.5]
