"""A PyTorch optimizer that needs no rate, or that steps by any method of `talweg.optim`."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from talweg.errors import InputError
from talweg.maths.methods.learned_rate import LearnedRate
from talweg.maths.methods.named import method_named
from talweg.maths.methods.rate_free import RateFree
from talweg.maths.methods.rule import Geometry, Method, Rule
from talweg.torch.averages import restart_edited, result_of, start_mean, update_mean
from talweg.torch.block_steps import draw_scores, start_blocks, step_blocks
from talweg.torch.edits import note_position, remembers_points
from talweg.torch.groups import Group, GroupScheduler, check_blocks, check_keys, method_of, plain, settings_of
from talweg.torch.noise import NoiseWatch, weakness_of
from talweg.torch.random_state import GeneratorStates
from talweg.torch.rule_steps import start_rule, step_rule
from talweg.torch.stacked_steps import Stacks, mean_rate, start_stacks, step_stacks, warn_if_lr_is_a_rate
from talweg.torch.vector_steps import start_vector, step_vector
from talweg.torch.vectors import real

#: Nothing is known of a network in advance.
UNKNOWN_GEOMETRY = Geometry(smoothness=math.inf, strong_convexity=0.0, gradient=1.0, distance=1.0, dimension=1)


def torch_method(rule: Method | str) -> Method:
    """The method, with every setting but its rate filled in."""
    method = method_named(rule)
    if method is None:
        raise InputError('"auto" is for linear models: leave the rule out, or give one such as optim.Adam(rate=1e-3)')
    if method.needs in ("hessian", "rows"):
        need = "the whole Hessian" if method.needs == "hessian" else "the rows of a linear model"
        raise InputError(f"{method.name} needs {need}, which a PyTorch optimizer is not given: choose another method")
    tuned = replace(method, rate=1.0).tuned(UNKNOWN_GEOMETRY)  # with a rate, so that none is guessed
    return replace(tuned, rate=method.rate)


class Optimizer(torch.optim.Optimizer):
    """A PyTorch optimizer that chooses its own rate, or steps by the method that it is given, on any device.

    The method's settings are the defaults of the parameter groups, with `lr` for its rate.

    Parameters
    ----------
    params : iterable of Tensor or of dict
        The parameters, or their groups, as for any PyTorch optimizer.
    rule : method or str, default "rate-free"
        An object from `talweg.optim`, its name, or a `Rule` of your own. Any but `RateFree` needs a rate, unless there
        is an `lr` or a line search sets it.
    steps : int, optional
        For `RateFree`, the planned number of calls of `step`, over which the rate rises and falls to zero. Without it,
        and past it, training may stop at any step. The groups hold it as `total_steps`.
    lr : float or Tensor, optional
        The rate, in place of the method's own. Under a schedule it stands in for the schedule's `rate`. For
        `RateFree` it is a factor on the chosen rate, and 1 by default.
    weight_decay : float, default 0.0
        The factor of an L2 penalty whose gradient is added, as in `torch.optim.SGD`. For `RateFree` it is decoupled,
        and shrinks every tensor as AdamW would at the rate chosen for weights of size 0.05.
    block_size : int, optional
        For the methods that keep a square matrix, how many numbers of a parameter share one. By default each parameter
        is one block.
    **settings
        Other defaults for the groups, by PyTorch's names, such as `momentum`, `betas` and `eps`.

    Examples
    --------
    >>> from talweg import optim
    >>> w = torch.ones(2, requires_grad=True)
    >>> optimizer = Optimizer([w], optim.SGD(rate=0.25))
    >>> (w @ w).backward()
    >>> optimizer.step()
    >>> w.tolist()
    [0.5, 0.5]

    With no rule and no rate:

    >>> optimizer = Optimizer([w], steps=200)
    >>> for _ in range(200):
    ...     optimizer.zero_grad()
    ...     (w - 7).square().sum().backward()
    ...     optimizer.step()
    >>> w.round().tolist()
    [7.0, 7.0]
    """

    _noise_watch: NoiseWatch | None = None

    def __init__(
        self,
        params: Any,
        rule: Method | str = RateFree.name,
        *,
        steps: int | None = None,
        lr: float | Tensor | None = None,
        weight_decay: float = 0.0,
        block_size: int | None = None,
        **settings: Any,
    ) -> None:
        if isinstance(rule, float):
            raise InputError(f'the second argument is a rule: leave the rate out, or write "adam", lr={rule:g}')
        rule = torch_method(rule)
        if steps is not None:
            if not isinstance(rule, RateFree):
                raise InputError(f"steps is for the rate-free rule: {rule.name} follows its own rate or a scheduler")
            rule = replace(rule, total_steps=steps)
        self.rule = rule
        self._scheduler = GroupScheduler(rule.rate) if callable(rule.rate) else None
        #: What `observe` has drawn since the last step.
        self._scores: dict[Tensor, list[Tensor]] = {}
        #: By each group's first parameter.
        self._stacks: dict[Tensor, Stacks] = {}
        rate = self._scheduler.nominal if self._scheduler else rule.rate
        if rate is None and (isinstance(rule, RateFree) or getattr(rule, "search", None)):
            rate = 1.0  # only a factor, or the search's first guess
        defaults = {"lr": plain(rate if lr is None else lr), **settings_of(rule)}
        if unknown := settings.keys() - defaults.keys():
            raise InputError(f"{type(rule).__name__} has no setting {min(unknown)!r}: it takes {', '.join(defaults)}")
        defaults |= {name: plain(value) for name, value in settings.items()}
        defaults["weight_decay"] = plain(weight_decay) or defaults.get("weight_decay", 0.0)
        if rule.max_dimensions < math.inf:
            defaults["block_size"] = plain(block_size)
        elif block_size is not None:
            raise InputError(f"block_size is for full-adagrad and natural-gradient, and {rule.name} keeps no matrix")
        super().__init__(params, defaults)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"rule": self.rule, "_scheduler": self._scheduler, "_scores": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_timetable" in state:  # its name in the first release
            state["_scheduler"] = state.pop("_timetable")
        super().__setstate__(state)
        self._stacks = {}
        if self._scheduler:
            self.param_groups = [self._scheduler.watched(group) for group in self.param_groups]

    def add_param_group(self, param_group: Group) -> None:
        name = type(self.rule).__name__
        if isinstance(param_group, dict):  # PyTorch refuses anything else
            check_keys(self.rule, param_group, self.defaults)
            param_group = param_group | {key: plain(param_group[key]) for key in self.defaults.keys() & param_group}
            method_of(self.rule, self.defaults | param_group)
        super().add_param_group(param_group)
        group = self.param_groups.pop()
        if len(set(group["params"])) < len(group["params"]):
            raise InputError("a parameter is in its group twice, as tied weights can be: give dict.fromkeys(params)")
        if "block_size" in self.defaults:
            check_blocks(self.rule, group)
        group.update(method=name, steps=self.param_groups[0]["steps"] if self.param_groups else 0)
        if isinstance(self.rule, LearnedRate):
            group["first_lr"] = float(group["lr"])
        if self._scheduler:
            self._scheduler.begin(group, group["steps"])
            group = self._scheduler.watched(group)
        self.param_groups.append(group)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """The state bypasses PyTorch's loading, which would cast it to each parameter's type. A user's hooks see it."""
        name = type(self.rule).__name__
        held: dict[Tensor, Any] = {}

        def hold(_: Any, saved: dict[str, Any]) -> dict[str, Any]:
            groups = saved["param_groups"]
            other = {group.get("method", "another optimizer") for group in groups} - {name}
            if other:
                raise InputError(f"this state was saved by {other.pop()}, and cannot be loaded into Talweg's {name}")
            if any(("lr_scale" in group) != bool(self._scheduler) for group in groups):
                raise InputError("a schedule is not saved with the state: make the optimizer as it was made before")
            numbers = [number for group in groups for number in group["params"]]
            states = deepcopy(saved["state"])
            held.update({each: states[n] for n, each in zip(numbers, self._parameters(), strict=False) if n in states})
            return saved | {"state": {}}

        with (
            self.register_load_state_dict_pre_hook(hold),
            self.register_load_state_dict_post_hook(lambda _: self.state.update(held), prepend=True),
        ):
            super().load_state_dict(state_dict)

    def chosen_rate(self, parameter: Tensor | None = None) -> float:
        """The rate that `RateFree` used in its last step, in the units of Adam's. It waits for the device.

        Parameters
        ----------
        parameter : Tensor, optional
            The parameter whose rate is wanted. By default it is the geometric mean over all the weights.

        Returns
        -------
        float
            The rate, with `lr`, the warm-up and the decay in it. It is zero before the first step.
        """
        if not isinstance(self.rule, RateFree):
            raise InputError(f"chosen_rate is for the rate-free rule: {self.rule.name} shows its rate as a group's lr")
        if parameter is not None and not any(each is parameter for each in self._parameters()):
            raise InputError("chosen_rate takes one of this optimizer's parameters")
        return mean_rate(self._parameters() if parameter is None else [parameter], self.state)

    def observe(self, prediction: torch.distributions.Distribution, draws: int = 32) -> None:
        """Show `NaturalGradient` the distribution that the model predicts for a batch. Call it before `backward`.

        Parameters
        ----------
        prediction : torch.distributions.Distribution
            The model's distribution of the batch's targets, such as `Categorical(logits=outputs)`.
        draws : int, default 32
            How many draws of all the targets estimate the Fisher matrix. Each costs a backward pass.
        """
        if self.rule.needs != "fisher":
            raise InputError(f"observe is for natural-gradient, and {self.rule.name} has no use for it")
        if not (isinstance(prediction, torch.distributions.Distribution) and draws >= 1):
            raise InputError("observe takes a distribution, such as Categorical(logits=outputs), and 1 or more draws")
        parameters = [each for each in self._parameters() if each.requires_grad]
        # The seed differs in each call, and is the same again after a resumed checkpoint.
        seed = hash((self.param_groups[0]["steps"], sum(map(len, self._scores.values())))) % 2**63
        for parameter, scores in zip(parameters, draw_scores(prediction, parameters, draws, seed), strict=True):
            self._scores.setdefault(parameter, []).append(scores)

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Take a step.

        Parameters
        ----------
        closure : callable, optional
            It clears the gradients, finds the loss, calls `backward` and returns the loss. `NewtonRate` and the line
            searches need one, and call it several times with the same random numbers.

        Returns
        -------
        Tensor or None
            The loss that `closure` gave before the step.
        """
        # torch.compile has nothing to gain from tracing a compiler.
        return (torch.compiler.disable(self._step) if torch.compiler.is_compiling() else self._step)(closure)

    def _step(self, closure: Callable[[], Any] | None) -> Any:
        methods = [method_of(self.rule, group) for group in self.param_groups]
        if closure is None and self._asked_for_state():
            for method, group in zip(methods, self.param_groups, strict=True):
                self._start_group(method, group)
            return None
        generators = GeneratorStates(self._parameters()) if self.rule.compares_values else None
        reevaluate: Callable[[], Any] = partial(_evaluate, closure, generators)
        loss = first = reevaluate()
        if self.rule.compares_values and loss is None:
            raise InputError(f"{self.rule.name} compares values of the loss: call step with a closure that returns it")
        if self.rule.needs == "fisher" and not self._scores:
            raise InputError(
                "natural-gradient needs the model's own distribution: before each backward, call "
                "optimizer.observe(torch.distributions.Categorical(logits=outputs)) or the like"
            )
        if not self.param_groups[0]["steps"]:
            exact = next(filter(weakness_of, methods), None)
            self._noise_watch = NoiseWatch(exact, self._parameters()) if exact else None
            if isinstance(self.rule, RateFree) and not self._scheduler:
                warn_if_lr_is_a_rate(self.param_groups)
        if self._noise_watch:
            reevaluate = self._noise_watch.begin_step(loss, reevaluate)
        for method, group in zip(methods, self.param_groups, strict=True):
            if any(each.grad is not None for each in group["params"]):
                if method.compares_values and loss is None:  # an earlier group has moved
                    loss = reevaluate()
                self._step_group(method, group, reevaluate, loss)
                loss = None
            group["steps"] += 1
            if self._scheduler:
                self._scheduler.advance(group, group["steps"])
        self._scores = {}
        return first

    def _asked_for_state(self) -> bool:
        """Whether this is the step with zero rates and gradients by which a distributed checkpoint makes the state."""
        if self.state or any(group["lr"] for group in self.param_groups):
            return False
        gradients = [each.grad for each in self._parameters() if each.grad is not None]
        return bool(gradients) and not any(each.any() for each in gradients)

    def _start_group(self, method: Method, group: Group) -> None:
        """Make the state that a checkpoint is loaded into, which must have all of its keys. It counts as no step."""
        parameters = [each for each in group["params"] if each.grad is not None]
        if isinstance(method, Rule):
            start_rule(method, parameters, self.state)
        elif isinstance(method, RateFree):
            start_stacks(method, parameters, self.state)
        elif "block_size" in self.defaults:
            start_blocks(method, group, parameters, self.state)
        elif parameters:
            start_vector(method, parameters, self.state)
        for parameter in parameters:
            if method.averaging:
                start_mean(parameter, self.state[parameter])
            if remembers_points(method):
                note_position(parameter, self.state[parameter])

    def _step_group(self, method: Method, group: Group, reevaluate: Callable[[], Any], loss: Any) -> None:
        rate = self._scheduler.rate(group) if self._scheduler else float(group["lr"])
        if not rate and (method.compares_values or isinstance(method, LearnedRate | RateFree)):
            return
        if method.averaging:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    update_mean(method.averaging, parameter, self.state[parameter])
                elif self.state.get(parameter):
                    restart_edited(parameter, self.state[parameter])
        if isinstance(method, Rule):
            decay = 0.0 if hasattr(method, "weight_decay") else float(group["weight_decay"])  # it applies its own
            step_rule(method, group["params"], self.state, rate, decay)
        elif isinstance(method, RateFree):
            step_stacks(method, group, self.state, rate, self._stacks.setdefault(group["params"][0], {}))
        elif "block_size" in self.defaults:
            check_blocks(method, group)
            step_blocks(method, group, self.state, rate, self._scores)
        else:
            step_vector(method, group, self.state, rate, reevaluate, loss)
        if remembers_points(method):
            for parameter in filter(self.state.get, group["params"]):
                note_position(parameter, self.state[parameter])

    @contextmanager
    def answer(self) -> Iterator[None]:
        """Inside this, the parameters hold the method's result, to evaluate or to save.

        That is the mean under `average`, and for `Nesterov` the point before the momentum step. Outside, they hold
        the point where the next gradient is wanted. A weight that was edited since the last step keeps its value.
        """
        saved = []
        try:
            for parameter, state in self.state.items():
                result = result_of(self.rule.averaging, parameter, state)
                if result is not None:
                    tensor = real(parameter.detach())
                    saved.append((tensor, tensor.clone()))
                    tensor.copy_(result)
            torch.clear_autocast_cache()
            yield
        finally:
            for tensor, before in saved:
                tensor.copy_(before)
            torch.clear_autocast_cache()

    def _parameters(self) -> list[Tensor]:
        return [each for group in self.param_groups for each in group["params"]]


def _evaluate(closure: Callable[[], Any] | None, generators: GeneratorStates | None) -> Any:
    if generators:
        generators.restore()
        torch.clear_autocast_cache()  # it holds the weights of the last trial
    with torch.enable_grad():
        return None if closure is None else closure()
