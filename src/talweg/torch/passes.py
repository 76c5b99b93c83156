"""What the compiled kernels do, for rows on a device.

X is read as stored, a run of rows at a time, and every product and sum is in float64. Neither TF32 nor autocast
touches that type, so no setting of PyTorch can weaken a certificate.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from talweg.blocks import matrix, random
from talweg.blocks.rows import Block
from talweg.kernels import compensated, gram, moments, passes
from talweg.maths.losses.base import Loss, damped
from talweg.torch.arrays import DeviceArray, members

#: The numbers in a run of rows. A processor wants them in its cache, and an accelerator wants few calls.
CPU_RUN, DEVICE_RUN = 1 << 20, 1 << 26
#: Rows that one product sums. Longer sums would need compensation on the host to prove an ordinary lasso.
SUMMED_ROWS = 256
#: To the type checker it stands in for an array, as it does to the solvers.
ON_DEVICE: Any = DeviceArray


class TensorBlock(Block):
    """X, the numbers that come with each row, and the workspace's fields are all `DeviceArray`s."""

    batch_rows = 1 << 22


def runs(X: Any, index: Any = None, width: int = 0) -> Iterator[tuple[slice, torch.Tensor]]:
    """Stretches of the index, and their rows in float64, which may be X's own memory.

    The caller works with `width` more numbers a row.
    """
    tensor = X.tensor
    if index is not None:
        index = X.beside(index)
        if len(index) == len(X) and (index.diff() > 0).all():  # every row, so none need be gathered
            index = None
    length = max(1, (CPU_RUN if tensor.is_cpu else DEVICE_RUN) // (tensor.shape[1] + width))
    for first in range(0, len(tensor if index is None else index), length):
        part = slice(first, first + length)
        yield part, (tensor[part] if index is None else tensor.index_select(0, index[part])).double()


def _zeros(X: Any, *shape: int) -> torch.Tensor:
    return X.tensor.new_zeros(shape, dtype=torch.float64)


def _scored(rows: torch.Tensor, W: torch.Tensor) -> torch.Tensor:
    return rows @ W[:, :-1].T + W[:, -1]


def _add_rows(G: torch.Tensor, theta: torch.Tensor, rows: torch.Tensor) -> None:
    """In groups, since the order of a sum is unknown, and only its length bounds its rounding."""
    whole = len(rows) - len(rows) % SUMMED_ROWS
    thetas, groups = (each[:whole].unflatten(0, (whole // SUMMED_ROWS, SUMMED_ROWS)) for each in (theta, rows))
    G[:, :-1] += (thetas.mT @ groups).sum(0) + theta[whole:].T @ rows[whole:]
    G[:, -1] += thetas.sum(1).sum(0) + theta[whole:].sum(0)


def _weighted(weight: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    """A row of no weight counts for nothing, even if it overflowed."""
    return torch.where(weight > 0, weight * values, 0.0)


@matrix.read_only.register(ON_DEVICE)
def _read_only(array: Any, dtype: Any = None) -> Any:
    return array if dtype is None else array.astype(dtype)


@passes.scores.register(ON_DEVICE)
def _scores(X: Any, index: Any, W: Any) -> Any:
    W = X.beside(W)
    z = _zeros(X, len(index), len(W))
    for part, rows in runs(X, index, len(W)):
        z[part] = _scored(rows, W)
    return X.wrap(z)


@passes.weighted_sum.register(ON_DEVICE)
def _weighted_sum(X: Any, index: Any, theta: Any) -> Any:
    theta = X.beside(theta)
    G = _zeros(X, theta.shape[1], X.shape[1] + 1)
    for part, rows in runs(X, index):
        _add_rows(G, theta[part], rows)
    return X.wrap(G)


@passes.evaluate.register
def _evaluate(
    block: TensorBlock, W: Any, loss: Loss, damping: float, largest: np.ndarray = passes.NOT_WANTED
) -> tuple[float, Any, Any]:
    X: Any = block.X
    W, workspace = X.beside(W), block.workspace
    total, weight = _zeros(X), X.beside(block.weight)[:, None]
    zeros: Any = torch.zeros_like(W)
    G = compensated.DoubleDouble(zeros, zeros)
    masses, top = _zeros(X, 2), _zeros(X, len(largest))
    for part, rows in runs(X, width=4 * len(W)):
        y, z = block.y[part, None], X.wrap(_scored(rows, W))
        if len(block.offset):
            z = z + block.offset[part]
        value, slope, curvature = loss.value(y, z), loss.slope(y, z), loss.curvature(y, z)
        if damping > 0 and len(W) == 1:
            curvature = damped(value - loss.floor, slope, curvature, damping)
        workspace.scores[part], workspace.slopes[part], workspace.curvature[part] = z, slope, curvature
        total += _weighted(weight[part], X.beside(value)).sum()
        theta = _weighted(weight[part], X.beside(slope))
        _add_rows(own := zeros.clone(), theta, rows)
        G += compensated.DoubleDouble(own, zeros)
        masses += torch.stack([theta.abs().sum(), _weighted(weight[part], X.beside(curvature)).sum()])
        if len(largest):
            low, high = rows.aminmax(dim=0)
            top = top.maximum(high).maximum(-low)
    largest[:] = top.cpu().numpy()
    return float(total), X.wrap(G.rounded()), X.wrap(masses)


@passes.partial_sum_rows.register(ON_DEVICE)
def _partial_sum_rows(X: Any, scores: int) -> int:
    """No fewer than the additions within a group and among the groups. Runs are added with compensation."""
    return SUMMED_ROWS + len(X) // SUMMED_ROWS + 3


@compensated.scores.register(ON_DEVICE)
def _compensated_scores(X: Any, index: Any, W: Any, offset: Any) -> Any:
    W, offset, z = np.asarray(W), np.asarray(offset), np.empty((len(index), len(W)))
    for part, rows in _runs_on_host(X, index):
        z[part] = compensated.scores(rows, np.arange(len(rows)), W, offset[part])
    return X.wrap(z)


@compensated.weighted_sum.register(ON_DEVICE)
def _compensated_sum(X: Any, index: Any, theta: Any) -> compensated.DoubleDouble:
    theta = np.array(theta)
    total = compensated.DoubleDouble(*np.zeros((2, theta.shape[1], X.shape[1] + 1)))
    for part, rows in _runs_on_host(X, index):
        total += compensated.weighted_sum(rows, np.arange(len(rows)), theta[part])
    return total


def _runs_on_host(X: Any, index: Any) -> Iterator[tuple[slice, np.ndarray]]:
    """PyTorch does not promise the order of its operations, on which compensated sums rely."""
    return ((part, matrix.read_only(rows.cpu().numpy())) for part, rows in runs(X, index))


@passes.along.register
def _along(block: TensorBlock, t: float, loss: Loss) -> tuple[float, float]:
    start, y = block.workspace.line_start, block.y[:, None]
    end: Any = block.workspace.scores
    z, weight = (1 - t) * start + t * end, end.beside(block.weight)[:, None]
    parts = loss.value(y, z), loss.slope(y, z) * (end - start)
    value, derivative = torch.stack([_weighted(weight, each.tensor).sum() for each in parts]).tolist()
    return value, derivative


@passes.slope_change.register(ON_DEVICE)
def _slope_change(omega: Any, change: Any) -> Any:
    if omega.shape[1] > 1:
        mass, moment = omega.sum(axis=1, keepdims=True), (omega * change).sum(axis=1, keepdims=True)
        change = change - np.where(mass > 0, moment / mass, 0.0)
    return omega * change


@passes.curvature_product.register(ON_DEVICE)
def _curvature_product(X: Any, index: Any, omega: Any, V: Any) -> Any:
    V, omega = X.beside(V), X.wrap(omega)
    G = torch.zeros_like(V)
    for part, rows in runs(X, index, 4 * len(V)):
        _add_rows(G, _slope_change(omega[part], X.wrap(_scored(rows, V))).tensor, rows)
    return X.wrap(G)


@passes.sums_by.register(ON_DEVICE)
def _sums_by(group: Any, weight: Any, values: Any, groups: int) -> Any:
    return group.wrap(members(group.tensor, groups, group.beside(weight)) @ group.beside(values))


@gram.gram.register(ON_DEVICE)
def _gram(X: Any, index: Any, omega: Any, request: gram.GramRequest) -> tuple[Any, Any]:
    p, k = X.shape[1] + 1, len(request.pivots)
    wide, pivots = request.wide and k < p, X.beside(request.pivots)
    centre, root = X.beside(request.centre), X.beside(omega).sqrt()[:, None]
    out, diagonal = _zeros(X, p if wide else k, k), _zeros(X, p)
    for part, rows in runs(X, index, p):
        rows = torch.nn.functional.pad(rows, (0, 1), value=1.0).sub_(centre).mul_(root[part])
        chosen = rows if k == p else rows[:, pivots]
        out += (rows if wide else chosen).T @ chosen
        if wide:
            diagonal += rows.square_().sum(0)
    if wide:
        diagonal[pivots] = out[pivots].diagonal()
        return X.wrap((out, diagonal))
    return X.wrap(((out + out.T) / 2, out.diagonal().clone()))


@moments.column_moments.register
def _column_moments(block: TensorBlock, share: float) -> tuple[float, int, np.ndarray, np.ndarray, np.ndarray]:
    X: Any = block.X
    index = X.beside(block.every if share >= 1 else random.spread(len(block), math.ceil(share * len(block)), 0))
    weight = X.beside(block.weight)[index]
    # Measured from a real row, a constant column has no variance at all and a large mean costs no digits.
    origin, mass = X.tensor[index[weight.argmax()]].double(), float(weight.sum())
    index, weight, sums = index[weight > 0], weight[weight > 0], _zeros(X, 3, X.shape[1])
    for part, rows in runs(X, X.wrap(index), X.shape[1]):
        moved = rows - origin
        sums += torch.stack([weight[part] @ moved, weight[part] @ moved.square_(), rows.count_nonzero(0)])
    first, second, nonzero = sums.cpu().numpy()
    shift = first / (mass or 1.0)
    return mass, len(index), origin.cpu().numpy() + shift, np.maximum(second / (mass or 1.0) - shift**2, 0.0), nonzero


@moments.row_squares.register(ON_DEVICE)
def _row_squares(X: Any, centre: Any, scale: Any) -> Any:
    centre, scale = X.beside(centre), X.beside(scale)
    return X.wrap(torch.cat([(rows - centre).square_() @ scale for _, rows in runs(X, width=X.shape[1])]))


@random.draw.register(ON_DEVICE)
def _draw(importance: Any, scale: float, least: float, key: np.uint64, first: int) -> tuple[Any, Any]:
    size = importance.tensor
    generator = torch.Generator(size.device).manual_seed(int(key) >> 1)
    probability = (float(least) + float(scale) * size).clamp(max=1.0)
    uniform = torch.rand(len(size), generator=generator, dtype=size.dtype, device=size.device)
    index = ((uniform < probability) & (size > 0)).nonzero()[:, 0]
    return importance.wrap((index, probability[index]))
