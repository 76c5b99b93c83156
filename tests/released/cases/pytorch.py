"""PyTorch optimizers in the middle of training, as pickles and as state dicts, and the diagnostics' results."""

from functools import partial

import torch
from released.cases import Case, members
from released.inputs import column, matrix
from released.subclasses import RMSProp

import talweg.torch
from talweg import optim, schedules

#: The steps taken before an optimizer is stored, and again afterwards.
STEPS = 5


def parameters(optimizer):
    return [each for group in optimizer.param_groups for each in group["params"]]


def train(optimizer, observes):
    """Softmax regression in float64, whose two parameters are in separate groups."""
    X, y = torch.tensor(matrix()), torch.tensor(column("importance") - 1).long()
    weight, bias = parameters(optimizer)

    def closure():
        optimizer.zero_grad()
        prediction = torch.distributions.Categorical(logits=X @ weight + bias)
        if observes:
            optimizer.observe(prediction, draws=4)
        loss = -prediction.log_prob(y).mean()
        loss.backward()
        return loss

    return [optimizer.step(closure).item() for _ in range(STEPS)]


def build(name):
    rule, options = RULES[name]
    weight = torch.linspace(-1, 1, 9, dtype=torch.float64).reshape(3, 3).clone().requires_grad_()
    bias = torch.tensor([0.5, -0.2, 0.1], dtype=torch.float64, requires_grad=True)
    undecayed = {"weight_decay": 0.0} if "weight_decay" in options else {}
    return talweg.torch.Optimizer([{"params": [weight]}, {"params": [bias], **undecayed}], rule, **options)


def make(name):
    train(optimizer := build(name), name == "natural-gradient")
    if name == "reduced-on-plateau":  # `schedules.Plateau` is refused here, in favour of PyTorch's own
        scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=0)
        scheduler.step(1.0)
        scheduler.step(1.0)
    return optimizer


def behaviour(name, optimizer):
    found = {"losses": train(optimizer, name == "natural-gradient")}
    found["parameters"] = [each.tolist() for each in parameters(optimizer)]
    found["rates"] = [group["lr"] for group in optimizer.param_groups]
    with optimizer.answer():
        return found | {"answer": [each.tolist() for each in parameters(optimizer)]}


def save_state(optimizer, path):
    torch.save({"parameters": [each.detach() for each in parameters(optimizer)], "state": optimizer.state_dict()}, path)


def load_state(name, path):
    saved, optimizer = torch.load(path, weights_only=True), build(name)
    for parameter, values in zip(parameters(optimizer), saved["parameters"], strict=True):
        parameter.detach().copy_(values)
    optimizer.load_state_dict(saved["state"])
    return optimizer


def diagnosed(diagnostic, **options):
    torch.manual_seed(0)
    line, X = torch.nn.Linear(3, 2).double(), torch.tensor(matrix())
    return diagnostic(line, lambda: line(X).tanh().square().mean(), **options)


RULES = {
    "sgd": (optim.SGD(0.2), {}),
    "sgd-momentum": (optim.SGD(0.2, 0.8, nesterov=True), {"weight_decay": 0.01}),
    "averaged-sgd": (optim.AveragedSGD(0.2, average=optim.Average(weighted=True, skip=2)), {}),
    "adagrad": (optim.AdaGrad(0.2), {}),
    "adam": (optim.Adam(0.05), {}),
    "amsgrad-scheduled": (
        optim.Adam(schedules.Warmup(schedules.Cosine(0.1, 6), 3), amsgrad=True, decay=0.01, average=True),
        {},
    ),
    "step-schedule": (optim.SGD(schedules.Step(0.3, 3, 0.5), 0.5), {}),
    "reduced-on-plateau": (optim.SGD(0.2, 0.5), {}),
    "subgradient": (optim.Subgradient(0.2), {}),
    "own-rule": (RMSProp(0.02, memory=0.9), {}),
    "gradient-descent": (optim.GradientDescent(0.3), {}),
    "line-search": (optim.GradientDescent(search=optim.Armijo()), {}),
    "heavy-ball": (optim.HeavyBall(0.2, 0.6), {}),
    "nesterov": (optim.Nesterov(0.3, restart=True), {"weight_decay": 0.01}),
    "nesterov-line-search": (optim.Nesterov(search=optim.Armijo()), {}),
    "hypergradient": (optim.Hypergradient(0.1, 0.05), {}),
    "newton-rate": (optim.NewtonRate(0.01), {}),
    "full-adagrad": (optim.FullAdaGrad(0.1, epsilon=0.01), {"block_size": 3}),
    "natural-gradient": (optim.NaturalGradient(0.05, damping=0.1), {"block_size": 3}),
}
CASES = {name: Case(partial(make, name), partial(behaviour, name), (".pickle", ".pt")) for name in RULES} | {
    "sharpness": Case(partial(diagnosed, talweg.torch.sharpness), partial(members, names="value rate_limit")),
    "loss-surface": Case(
        partial(diagnosed, talweg.torch.loss_surface, points=3), partial(members, names="x y loss directions")
    ),
}
