"""The curvature and the shape of a network's loss around its present weights."""

import math
import secrets
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np
import torch
from scipy.linalg import eigh_tridiagonal
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from talweg.errors import ConvergenceWarning, InputError
from talweg.maths.methods.full_gradient import GradientDescent
from talweg.maths.methods.rule import Method
from talweg.torch.chance import borrowed
from talweg.torch.optimizer import runnable
from talweg.torch.vectors import joined, parts, working_type


class Sharpness(NamedTuple):
    #: The largest eigenvalue of the Hessian.
    value: float
    #: Above this constant rate the method is unstable here. Infinite if no direction curves upwards.
    rate_limit: float


class Surface(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    #: loss[i, j] is at the weights plus x[j] times the first direction and y[i] times the second.
    loss: np.ndarray
    #: The two directions, each by the names of the parameters that it moves.
    directions: tuple[dict[str, Tensor], dict[str, Tensor]]


def sharpness(
    module: torch.nn.Module,
    loss: Callable[[], Tensor],
    rule: Method | str | None = None,
    *,
    tol: float = 1e-3,
    max_iter: int = 100,
    random_state: int | None = 0,
) -> Sharpness:
    """The top eigenvalue of the Hessian of `loss()`, and the rate limit that it sets for `rule` or for plain steps.

    Lanczos's method takes one Hessian-vector product a step, until its residual is within `tol` of the largest
    eigenvalue in size. `loss` runs the module and returns one number, without calling `backward`.

    >>> line = torch.nn.Linear(1, 1, bias=False)
    >>> sharpness(line, lambda: line(torch.ones(1)).square().sum())
    Sharpness(value=2.0, rate_limit=1.0)
    """
    method = runnable(rule or GradientDescent())
    if method.stable_rate(1.0) is None:
        raise InputError(f"{method.name} scales its own steps, so the sharpness sets no limit to its rate")
    if not (isinstance(max_iter, Integral) and max_iter > 0 and isinstance(tol, Real) and tol >= 0):
        raise InputError(f"max_iter must be 1 or more and tol zero or more, not {max_iter!r} and {tol!r}")
    with _on_loan(module, loss) as (weights, evaluate), _twice_differentiable(module):
        tensors = [each.requires_grad_() for each in weights.values()]
        if not (value := evaluate()).requires_grad:
            raise InputError("the loss does not depend on the module's parameters: it must not detach them")
        slopes = torch.autograd.grad(value, tensors, create_graph=True, allow_unused=True)
        if all(each is None for each in slopes):
            raise InputError("the loss does not depend on this module's parameters")
        curved = [n for n, each in enumerate(slopes) if each is not None and each.requires_grad]

        def times(v: Tensor) -> Tensor:
            pieces = parts(v, tensors)
            along = [pieces[n].to(tensors[n]) for n in curved]
            bends = torch.autograd.grad([slopes[n] for n in curved], tensors, along, True, materialize_grads=True)
            return joined([each.to_dense() for each in bends])

        generator = _generator(random_state)
        start = joined([_normal(each, generator) for each in tensors])
        top = _top_eigenvalue(times, start, tol, max_iter) if curved else 0.0
    return Sharpness(top, method.stable_rate(top) or math.inf if top > 0 else math.inf)


@contextmanager
def _twice_differentiable(module: torch.nn.Module) -> Iterator[None]:
    """The fused kernels for attention and for recurrent layers have no second derivative."""
    cudnn = torch.backends.cudnn.enabled
    torch.backends.cudnn.enabled = cudnn and not any(isinstance(each, torch.nn.RNNBase) for each in module.modules())
    try:
        with torch.enable_grad(), sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        torch.backends.cudnn.enabled = cudnn


def _top_eigenvalue(times: Callable[[Tensor], Tensor], v: Tensor, tol: float, most: int) -> float:
    """Three vectors are enough: as orthogonality is lost, eigenvalues are repeated but none is made up."""
    v, before, beta = v / v.norm(), torch.zeros_like(v), 0.0
    diagonal, below = list[float](), list[float]()
    for _ in range(most):
        rest = times(v) - beta * before
        diagonal.append(float(v.dot(rest)))
        rest -= diagonal[-1] * v
        if not math.isfinite(beta := float(rest.norm())):
            raise InputError("the loss has no finite curvature at these weights")
        values, vectors = eigh_tridiagonal(diagonal, below)
        # A network's spectrum is a few outliers above a bulk, and a small early residual may be the bulk's.
        trusted = len(diagonal) >= min(10, most) or beta <= 10 * torch.finfo(v.dtype).eps * np.abs(values).max()
        if trusted and beta * abs(vectors[-1, -1]) <= tol * np.abs(values).max():
            return float(values[-1])
        below.append(beta)
        v, before = rest / beta, v
    message = f"the sharpness had not settled after max_iter={most} products, and may be too low: raise max_iter or tol"
    warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return float(values[-1])


def loss_surface(
    module: torch.nn.Module,
    loss: Callable[[], Tensor],
    *,
    span: float = 1.0,
    points: int = 21,
    random_state: int | None = 0,
) -> Surface:
    """`loss()` on a grid from −span to span along two random directions, for `talweg.plot.landscape`.

    In each direction a filter, which is a slice along a weight's first axis, is as long as the filter that it moves.
    Surfaces of networks whose weights differ in scale can then be compared. Biases and other vectors stay put, unless
    the module has nothing else.

    >>> line = torch.nn.Linear(3, 1)
    >>> loss_surface(line, lambda: line(torch.ones(3)).square().sum(), points=5).loss.shape
    (5, 5)

    Li and others (2018), Visualizing the loss landscape of neural nets.
    """
    if not (isinstance(points, Integral) and points > 1 and isinstance(span, Real) and 0 < span < math.inf):
        raise InputError(f"points must be 2 or more and span a positive number, not {points!r} and {span!r}")
    generator = _generator(random_state)
    axis, heights = span * np.arange(1 - points, points, 2) / (points - 1), np.empty((points, points))
    with _on_loan(module, loss) as (weights, evaluate), torch.no_grad():
        weights = {name: each for name, each in weights.items() if each.ndim > 1} or weights
        across, up = ({name: _filterwise(each, generator) for name, each in weights.items()} for _ in range(2))
        for i, j in np.ndindex(heights.shape):
            moves = {name: axis[j] * across[name] + axis[i] * up[name] for name in weights}
            heights[i, j] = float(evaluate(moves))
    return Surface(axis, axis.copy(), heights, (across, up))


def _generator(seed: int | None) -> torch.Generator:
    if not isinstance(seed, Integral | None):
        raise InputError(f"random_state must be a whole number or None, not {seed!r}")
    return torch.Generator().manual_seed(secrets.randbits(32) if seed is None else int(seed))


def _normal(like: Tensor, generator: torch.Generator) -> Tensor:
    """Drawn on the CPU, so that a seed means the same on every device."""
    return torch.randn(like.shape, generator=generator, dtype=torch.float32, device="cpu").to(
        like.device, working_type(like)
    )


def _filterwise(weight: Tensor, generator: torch.Generator) -> Tensor:
    direction, within = _normal(weight, generator), tuple(range(1, weight.ndim)) or None
    wanted, drawn = (
        torch.linalg.vector_norm(each, dim=within, keepdim=True) for each in (weight.to(direction), direction)
    )
    return direction * wanted / drawn.clamp(min=1e-30)


@contextmanager
def _on_loan(
    module: torch.nn.Module, loss: Callable[[], Tensor]
) -> Iterator[tuple[dict[str, Tensor], Callable[..., Tensor]]]:
    """The weights that train, or all if none does, and a function for the loss after moving some of them.

    Each evaluation starts from the same weights, attributes and random numbers, and at the end all are as they were.
    Attributes include buffers, modes, and the `weight` that pruning or weight_norm works out in each call.
    Writing through `data` leaves autograd's version counters alone, so a graph that awaits `backward` stays valid.
    """
    named = dict[str, Tensor](module.named_parameters())
    weights = {name: each for name, each in named.items() if each.requires_grad} or named
    if not weights or any(each.is_complex() for each in weights.values()):
        raise InputError("the module must have parameters, and they must be real numbers")
    saved = [(each, each.detach().clone(), each.requires_grad, each.grad) for each in named.values()]
    owners = [(vars(each), dict(vars(each)), dict(each._buffers.items())) for each in module.modules()]

    def restore(copies: bool) -> None:
        for each, values, _, grad in saved:
            each.data.copy_(values)
            each.grad = None if copies else grad
        for attributes, before, buffers in owners:
            attributes.clear()
            attributes.update(before)
            for name in set(attributes["_buffers"].keys()) - buffers.keys():
                del attributes["_buffers"][name]
            for name, buffer in buffers.items():
                attributes["_buffers"][name] = buffer.clone() if copies and buffer is not None else buffer
        torch.clear_autocast_cache()

    def evaluate(moves: dict[str, Tensor] | None = None) -> Tensor:
        restore(copies=True)
        for name, move in (moves or {}).items():
            named[name].data.add_(move)
        generators.rewind()
        if not (isinstance(value := loss(), Tensor) and value.numel() == 1):
            raise InputError(f"loss() must return a tensor of one number, not {getattr(value, 'shape', value)!r}")
        return value

    try:
        with borrowed(named.values()) as generators:
            yield weights, evaluate
    finally:
        restore(copies=False)
        for each, _, trains, _ in saved:
            each.requires_grad_(trains)
