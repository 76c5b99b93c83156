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
from talweg.torch.optimizer import torch_method
from talweg.torch.random_state import preserved_generators
from talweg.torch.vectors import joined, parts, working_type

#: A network's spectrum is a few outliers above a bulk, and a small residual before this many steps may be the bulk's.
MIN_LANCZOS_STEPS = 10
#: A Lanczos vector within this many machine epsilons of zero means that the Krylov space is exhausted.
BREAKDOWN_EPSILONS = 10
#: It keeps the norm of an empty or zero filter from dividing by zero, and is still a normal float32.
MIN_NORM = 1e-30


class Sharpness(NamedTuple):
    """The result of `sharpness`."""

    #: The largest eigenvalue of the Hessian.
    value: float
    #: Above this constant rate the method is unstable here. Infinite if no direction curves upwards.
    rate_limit: float


class Surface(NamedTuple):
    """The result of `loss_surface`."""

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
    """The largest eigenvalue of the loss's Hessian, and the limit that it sets to a stable rate.

    The Lanczos method takes one Hessian-vector product a step.

    Parameters
    ----------
    module : torch.nn.Module
        The network. Its weights, buffers and gradients are left as they were.
    loss : callable
        It runs the module and returns a tensor of one number, without calling `backward`.
    rule : method or str, optional
        The method whose rate limit is wanted. By default it is gradient descent.
    tol : float, default 1e-3
        It stops when the residual is within this fraction of the largest eigenvalue in size.
    max_iter : int, default 100
        The most Hessian-vector products to take.
    random_state : int or None, default 0
        The seed of the starting vector.

    Returns
    -------
    Sharpness
        The eigenvalue, `value`, and `rate_limit`.

    Examples
    --------
    >>> line = torch.nn.Linear(1, 1, bias=False)
    >>> sharpness(line, lambda: line(torch.ones(1)).square().sum())
    Sharpness(value=2.0, rate_limit=1.0)
    """
    method = torch_method(rule or GradientDescent())
    if method.stable_rate(1.0) is None:
        raise InputError(f"{method.name} scales its own steps, so the sharpness sets no limit to its rate")
    if not (isinstance(max_iter, Integral) and max_iter > 0 and isinstance(tol, Real) and tol >= 0):
        raise InputError(f"max_iter must be 1 or more and tol zero or more, not {max_iter!r} and {tol!r}")
    with _preserved_module(module, loss) as (weights, evaluate), _twice_differentiable(module):
        tensors = [each.requires_grad_() for each in weights.values()]
        value = evaluate()
        if not value.requires_grad:
            raise InputError("the loss does not depend on the module's parameters: it must not detach them")
        gradients = torch.autograd.grad(value, tensors, create_graph=True, allow_unused=True)
        if all(each is None for each in gradients):
            raise InputError("the loss does not depend on this module's parameters")
        curved = [n for n, each in enumerate(gradients) if each is not None and each.requires_grad]

        def hessian_product(v: Tensor) -> Tensor:
            pieces = parts(v, tensors)
            along = [pieces[n].to(tensors[n]) for n in curved]
            outputs = [gradients[n] for n in curved]
            products = torch.autograd.grad(outputs, tensors, along, retain_graph=True, materialize_grads=True)
            return joined([each.to_dense() for each in products])

        generator = _generator(random_state)
        start = joined([_normal(each, generator) for each in tensors])
        top = _top_eigenvalue(hessian_product, start, tol, max_iter) if curved else 0.0
    limit = method.stable_rate(top) if top > 0 else None
    return Sharpness(top, limit or math.inf)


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


def _top_eigenvalue(hessian_product: Callable[[Tensor], Tensor], v: Tensor, tol: float, max_iter: int) -> float:
    """The Lanczos method with three vectors, which stay on the device. ARPACK would keep twenty on the host.

    Three are enough: as orthogonality is lost, eigenvalues are repeated but none is made up.
    """
    v = v / v.norm()
    previous = torch.zeros_like(v)
    beta = 0.0
    diagonal: list[float] = []
    subdiagonal: list[float] = []
    for k in range(1, max_iter + 1):
        residual = hessian_product(v) - beta * previous
        diagonal.append(float(v.dot(residual)))
        residual -= diagonal[-1] * v
        beta = float(residual.norm())
        if not math.isfinite(beta):
            raise InputError("the loss has no finite curvature at these weights")
        values, vectors = eigh_tridiagonal(diagonal, subdiagonal)
        largest = np.abs(values).max()
        exhausted = beta <= BREAKDOWN_EPSILONS * torch.finfo(v.dtype).eps * largest
        trusted = exhausted or k >= min(MIN_LANCZOS_STEPS, max_iter)
        if trusted and beta * abs(vectors[-1, -1]) <= tol * largest:
            return float(values[-1])
        subdiagonal.append(beta)
        v, previous = residual / beta, v
    warnings.warn(
        f"the sharpness had not settled after max_iter={max_iter} products, and may be too low: raise max_iter or tol",
        ConvergenceWarning,
        stacklevel=3,
    )
    return float(values[-1])


def loss_surface(
    module: torch.nn.Module,
    loss: Callable[[], Tensor],
    *,
    span: float = 1.0,
    points: int = 21,
    random_state: int | None = 0,
) -> Surface:
    """The loss on a grid along two random directions, for `talweg.plot.landscape`.

    In each direction a filter, which is a slice along a weight's first axis, is as long as the filter that it moves.
    Surfaces of networks whose weights differ in scale can then be compared. Biases and other vectors stay put, unless
    the module has nothing else.

    Parameters
    ----------
    module : torch.nn.Module
        The network. Its weights, buffers and gradients are left as they were.
    loss : callable
        It runs the module and returns a tensor of one number, without calling `backward`.
    span : float, default 1.0
        The grid runs from −span to span along each direction.
    points : int, default 21
        The number of points along each side.
    random_state : int or None, default 0
        The seed of the directions.

    Returns
    -------
    Surface
        The axes `x` and `y`, the grid of `loss`, and the two `directions`.

    Examples
    --------
    >>> line = torch.nn.Linear(3, 1)
    >>> loss_surface(line, lambda: line(torch.ones(3)).square().sum(), points=5).loss.shape
    (5, 5)

    References
    ----------
    Li and others (2018), Visualizing the loss landscape of neural nets.
    """
    if not (isinstance(points, Integral) and points > 1 and isinstance(span, Real) and 0 < span < math.inf):
        raise InputError(f"points must be 2 or more and span a positive number, not {points!r} and {span!r}")
    generator = _generator(random_state)
    axis = span * np.arange(1 - points, points, 2) / (points - 1)  # unlike linspace's, its middle is exactly zero
    losses = np.empty((points, points))
    with _preserved_module(module, loss) as (weights, evaluate), torch.no_grad():
        weights = {name: each for name, each in weights.items() if each.ndim > 1} or weights
        across, up = ({name: _filterwise(each, generator) for name, each in weights.items()} for _ in range(2))
        for i, j in np.ndindex(losses.shape):
            moves = {name: axis[j] * across[name] + axis[i] * up[name] for name in weights}
            losses[i, j] = float(evaluate(moves))
    return Surface(axis, axis.copy(), losses, (across, up))


def _generator(seed: int | None) -> torch.Generator:
    if not isinstance(seed, Integral | None):
        raise InputError(f"random_state must be a whole number or None, not {seed!r}")
    return torch.Generator().manual_seed(secrets.randbits(32) if seed is None else int(seed))


def _normal(like: Tensor, generator: torch.Generator) -> Tensor:
    """Drawn on the CPU, so that a seed means the same on every device."""
    drawn = torch.randn(like.shape, generator=generator, dtype=torch.float32, device="cpu")
    return drawn.to(like.device, working_type(like))


def _filterwise(weight: Tensor, generator: torch.Generator) -> Tensor:
    """A random direction in which each filter has the norm of the weight's own."""
    direction = _normal(weight, generator)
    within = tuple(range(1, weight.ndim)) or None
    wanted = torch.linalg.vector_norm(weight.to(direction), dim=within, keepdim=True)
    drawn = torch.linalg.vector_norm(direction, dim=within, keepdim=True)
    return direction * wanted / drawn.clamp(min=MIN_NORM)


@contextmanager
def _preserved_module(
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
        generators.restore()
        value = loss()
        if not (isinstance(value, Tensor) and value.numel() == 1):
            raise InputError(f"loss() must return a tensor of one number, not {getattr(value, 'shape', value)!r}")
        return value

    try:
        with preserved_generators(named.values()) as generators:
            yield weights, evaluate
    finally:
        restore(copies=False)
        for each, _, trains, _ in saved:
            each.requires_grad_(trains)
