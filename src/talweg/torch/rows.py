"""A dense tensor as row blocks. Rows and their workspace stay on its device, and only sums and coefficients travel."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from talweg.blocks.matrix import extreme_value
from talweg.blocks.memory import rows_of
from talweg.blocks.random import spread
from talweg.blocks.rows import Block, Rows
from talweg.blocks.workspace import Allocated
from talweg.errors import InputError
from talweg.glm.predict import linear_scores
from talweg.inputs import LARGEST
from talweg.kernels import passes
from talweg.torch.arrays import DeviceArray, on_host
from talweg.torch.passes import TensorBlock, runs

#: On the CPU, the compiled kernels read these types from the tensor's own memory, several times faster than PyTorch.
COMPILED: tuple[torch.dtype, ...] = (torch.float32, torch.float64)


class TensorRows:
    sparse = sweeps = prefetches = False
    coded = 0
    memory = math.inf

    def __init__(self, X: torch.Tensor, y: Any, weight: Any, offset: Any) -> None:
        """The numbers that come with each row may be on the host or on the device."""
        self.count, self.columns = X.shape
        self.stored, self.X = X.numel(), DeviceArray(X)
        every = np.arange(self.count, like=self.X)
        weight = 0.0 * every + 1.0 if weight is None else self.X.wrap(weight)
        offset = self.X.wrap(np.empty((0, 1)) if offset is None else offset.reshape(self.count, -1))
        y = self.X.wrap(y.astype(float) if isinstance(y, np.ndarray) and y.dtype.kind not in "bif" else y).astype(float)
        self.block = TensorBlock(self.X, y, weight / weight.sum(), offset, every)  # type: ignore[arg-type]

    def each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        return [self.total(function, *arguments)]

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return _writable(function(self.block, *self.X.wrap(arguments)))

    def sweep(self, seed: tuple[int, ...] | None, batch: int = 1) -> Iterator[tuple[Block, np.ndarray]]:
        raise InputError(
            f"this method takes the rows one batch after another, which is not done on a {self.X.tensor.dtype} tensor "
            f'on {self.X.tensor.device}. Use "auto", a method that takes all the rows in each step, such as nesterov, '
            "or X.cpu().float()"
        )

    def sample(self, count: int, seed: int) -> Rows:
        block, index = self.block, self.X.wrap(spread(self.count, count, seed))
        weight, offset = block.weight[index], block.offset[index] if len(block.offset) else None
        return TensorRows(self.X[index].tensor, block.y[index], weight if weight.any() else None, offset)

    def allocate(self, name: Allocated, width: int) -> None:
        zeros = self.X.tensor.new_zeros((self.count, width), dtype=torch.float64)
        setattr(self.block.workspace, name, DeviceArray(zeros))

    def check_finite(self) -> None:
        check_finite(self.X)


def _writable(result: Any) -> Any:
    if type(result) is tuple:
        return tuple(map(_writable, result))
    return on_host(result).copy() if isinstance(result, DeviceArray) else result


def check_finite(X: DeviceArray) -> None:
    for part, rows in runs(X):
        if (bad := ~(rows.abs() < LARGEST)).any():
            i, j = divmod(int(bad.ravel().byte().argmax()), X.shape[1])
            raise extreme_value(float(rows[i, j]), part.start + i, j)


def array_of(X: torch.Tensor) -> np.ndarray | DeviceArray:
    """X apart from autograd, and never a copy."""
    if X.layout != torch.strided:
        raise InputError(f"X is a {X.layout} tensor: give a dense tensor, or a sparse array of SciPy's")
    if X.is_complex() or X.is_quantized or X.is_meta:
        raise InputError(f"X must hold real numbers, and is a {X.dtype} tensor on {X.device}")
    if X.ndim != 2 or not X.numel():
        raise InputError(f"X must have rows and columns, and has the shape {tuple(X.shape)}")
    if X.is_mps:
        raise InputError("the certificate needs float64, which an MPS device does not have: give X.cpu()")
    return X.numpy(force=True) if X.is_cpu and X.dtype in COMPILED else DeviceArray(X.detach())


def tensor_of(answer: np.ndarray | DeviceArray, device: torch.device) -> Any:
    """Labels that are not numbers stay in NumPy."""
    if isinstance(answer, DeviceArray):
        return answer.tensor
    return torch.as_tensor(answer, device=device) if answer.dtype.kind in "biuf" else answer


@rows_of.register
def _rows_of(X: DeviceArray, y: Any, weight: Any, offset: Any, threads: int) -> Rows:
    return TensorRows(X.tensor, y, weight, offset)


@linear_scores.register(DeviceArray)
def _linear_scores(X: Any, coef: np.ndarray, intercept: np.ndarray) -> Any:
    z = passes.scores(X, np.arange(len(X), like=X), np.column_stack([coef, intercept]))
    if not np.isfinite(z).all():
        check_finite(X)
    return z
