"""A tensor that answers to NumPy's functions, so that losses, methods and solvers run on a device as written."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.lib.mixins import NDArrayOperatorsMixin

from talweg.compiler.rebinding import Rebinding

# Functions that PyTorch has under the same name. The first kind may give whole numbers, and the second cannot.
EXACT = (
    "add subtract multiply negative absolute square maximum minimum matmul less less_equal greater greater_equal "
    "not_equal isnan isinf isfinite bitwise_and bitwise_or logical_and logical_or logical_not"
)
INEXACT = "divide sqrt exp expm1 log log1p logaddexp tanh sinh cosh arctan arcsinh hypot floor ceil copysign"
UFUNCS = {getattr(np, name): getattr(torch, name) for name in (EXACT + " " + INEXACT).split()}
UFUNCS |= {np.equal: torch.eq, np.invert: torch.bitwise_not, np.power: torch.pow}
REAL_VALUED = {getattr(np, name) for name in INEXACT.split()}
#: These take a plain number as it is. PyTorch would divide one by a tensor through the reciprocal, which overflows.
TAKES_NUMBERS = {np.add, np.subtract, np.multiply, np.power}
#: These take a plain number only on the right.
COMPARISONS = {np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal}


class DeviceArray(NDArrayOperatorsMixin):
    """As in NumPy, plain numbers and whole numbers turn into float64, where PyTorch would make them float32.

    Arrays that it meets are sent to its device, and a single number comes back as a NumPy scalar. A function that is
    not listed here runs in NumPy on a read-only copy: slowly, but rightly or not at all.
    """

    real: ClassVar[torch.dtype] = torch.float64

    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor = tensor

    def viewed(self, rebinds: bool) -> "DeviceArray":
        """The same numbers, for a user's formula or back from one."""
        if type(self) not in (DeviceArray, RebindingDeviceArray):
            return self
        return (RebindingDeviceArray if rebinds else DeviceArray)(self.tensor)

    def beside(self, values: Any) -> torch.Tensor:
        """Any array or number, as a tensor on this device."""
        if isinstance(values, DeviceArray):
            return values.tensor
        values = _plain(values)
        if isinstance(values, int | float):
            dtype = self.real if isinstance(values, float) else None
            return torch.full((), values, dtype=dtype, device=self.tensor.device)
        values = np.ascontiguousarray(values)
        return torch.tensor(values, dtype=self.real if values.dtype.kind == "f" else None, device=self.tensor.device)

    def wrap(self, result: Any) -> Any:
        """A tensor or an array as one of these, also inside a tuple."""
        if type(result) is tuple:
            return tuple(map(self.wrap, result))
        if isinstance(result, torch.Tensor):
            return type(self)(result) if result.ndim else np.array(result.item())[()]
        return type(self)(self.beside(result)) if isinstance(result, np.ndarray) and result.ndim else result

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        array = np.array(self.tensor.cpu().numpy(), dtype)
        array.flags.writeable = bool(copy)
        return array

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = (), **options: Any) -> Any:
        if method == "__call__" and ufunc in UFUNCS and not options:
            result = self.wrap(UFUNCS[ufunc](*self._operands(ufunc, inputs)))
        elif (ufunc, method) == (np.logaddexp, "reduce"):
            result = self.wrap(_log_sum_exp(self.tensor, **options))
        else:
            result = self._in_numpy(getattr(ufunc, method), *inputs, **options)
        for target in out:
            target[...] = result
            result = target
        return result

    def __array_function__(self, function: Callable[..., Any], types: Any, arguments: Any, options: Any) -> Any:
        if function in FUNCTIONS:
            return self.wrap(FUNCTIONS[function](self, *arguments, **options))
        return self._in_numpy(function, *arguments, **options)

    def __getattr__(self, name: str) -> Any:
        method = getattr(np.ndarray, name, None)
        if name.startswith("_") or not callable(method):
            raise AttributeError(f"an array on a device has no attribute {name!r}")
        return lambda *arguments, **options: self._in_numpy(method, self, *arguments, **options)

    def _in_numpy(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        return self.wrap(function(*on_host(arguments), **{name: on_host(each) for name, each in options.items()}))

    def _operands(self, ufunc: Any, inputs: tuple[Any, ...]) -> list[Any]:
        """The inputs as PyTorch's function takes them, promoted to floats where NumPy would promote them."""
        operands = []
        for position, each in enumerate(map(_plain, inputs)):
            takes_number = ufunc in TAKES_NUMBERS or (position > 0 and ufunc in COMPARISONS)
            operands.append(each if takes_number and isinstance(each, int | float) else self.beside(each))
        if ufunc in REAL_VALUED or any(isinstance(each, float) or _is_real(each) for each in operands):
            return [each.to(self.real) if torch.is_tensor(each) and not _is_real(each) else each for each in operands]
        return operands

    def _key(self, key: Any) -> Any:
        if isinstance(key, tuple):
            return tuple(map(self._key, key))
        return self.beside(key) if isinstance(key, DeviceArray | np.ndarray) else _plain(key)

    def __getitem__(self, key: Any) -> Any:
        return self.wrap(self.tensor[self._key(key)])

    def __setitem__(self, key: Any, values: Any) -> None:
        self.tensor[self._key(key)] = self.beside(values).to(self.tensor.dtype)

    def __len__(self) -> int:
        return len(self.tensor)

    def __bool__(self) -> bool:
        return bool(self.tensor)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.tensor.shape)

    @property
    def ndim(self) -> int:
        return self.tensor.ndim

    @property
    def size(self) -> int:
        return self.tensor.numel()

    @property
    def T(self) -> Self:
        return self.wrap(self.tensor.t())

    def copy(self) -> Self:
        return self.wrap(self.tensor.clone())

    def ravel(self) -> Self:
        return self.reshape(-1)

    def reshape(self, *shape: Any) -> Self:
        return self.wrap(self.tensor.reshape(*shape))

    def astype(self, dtype: Any) -> Self:
        return self.wrap(self.tensor.to(self.beside(np.empty(0, dtype)).dtype))

    def take(self, index: Any, axis: int | None = None) -> Self:
        if axis is None:
            return self.ravel()[index]
        return self[(slice(None),) * axis + (index,)]

    def _reduced(self, reduction: Any, axis: int | None = None, keepdims: bool = False) -> Any:
        return self.wrap(reduction(self.tensor, tuple(range(self.ndim)) if axis is None else axis, keepdims))

    def sum(self, *arguments: Any, **options: Any) -> Any:
        return self._reduced(torch.sum, *arguments, **options)

    def mean(self, *arguments: Any, **options: Any) -> Any:
        return (1.0 * self)._reduced(torch.mean, *arguments, **options)

    def max(self, *arguments: Any, **options: Any) -> Any:
        return self._reduced(torch.amax, *arguments, **options)

    def min(self, *arguments: Any, **options: Any) -> Any:
        return self._reduced(torch.amin, *arguments, **options)

    def argmax(self, axis: int | None = None) -> Any:
        return self.wrap(self.tensor.argmax(axis))

    def any(self, *arguments: Any, **options: Any) -> Any:
        return self._reduced(torch.any, *arguments, **options)

    def all(self, *arguments: Any, **options: Any) -> Any:
        return self._reduced(torch.all, *arguments, **options)


class RebindingDeviceArray(Rebinding, DeviceArray):
    """What a user's loss is given, so that it cannot change the rows' scores."""


class Coordinates(DeviceArray):
    """For the steps of a network. As in a kernel, `x += 1` makes a new one, and leaves other names for x alone."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = (), **options: Any) -> Any:
        return super().__array_ufunc__(ufunc, method, *inputs, **options)


class Float32Coordinates(Coordinates):
    real = torch.float32


def as_array(tensor: torch.Tensor) -> Any:
    """A float32 or float64 tensor as an array that keeps its precision."""
    return (Coordinates if tensor.dtype == torch.float64 else Float32Coordinates)(tensor)


def on_host(value: Any) -> Any:
    """With NumPy arrays in place of those on a device, also inside a plain tuple or a list."""
    if type(value) in (tuple, list):
        return type(value)(map(on_host, value))
    return np.asarray(value) if isinstance(value, DeviceArray) else value


def members(group: torch.Tensor, groups: int, weight: torch.Tensor) -> torch.Tensor:
    """A row per group, with the weights of its members. Sums by a product with it come in a fixed order."""
    return torch.where(torch.arange(groups, device=group.device)[:, None] == group, weight, 0)


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic | np.ndarray) and not value.ndim else value


def _is_real(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def _log_sum_exp(x: torch.Tensor, axis: int = 0, keepdims: bool = False) -> torch.Tensor:
    """The largest term stays out of the sum, where it would swamp the rest. torch.logsumexp loses those digits."""
    top, place = x.max(axis, keepdim=True)
    result = top + (x - top).exp().scatter(axis, place, 0.0).sum(axis, keepdim=True).log1p()
    return result if keepdims else result.squeeze(axis)


def _where(a: DeviceArray, condition: Any, yes: Any, no: Any) -> torch.Tensor:
    yes, no = a._operands(np.where, (yes, no))
    return torch.where(a.beside(condition).bool(), yes, no)


def _bincount(a: DeviceArray, x: Any, weights: Any = 1, minlength: int = 0) -> torch.Tensor:
    return members(a.beside(x), max(minlength, int(x.max()) + 1), a.beside(weights)).sum(1)


def _nan_to_num(a: DeviceArray, x: DeviceArray, copy: bool = True) -> torch.Tensor:
    return x.tensor.nan_to_num() if copy else x.tensor.nan_to_num_()


#: Each is given an array on the device, and then NumPy's arguments.
FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.where: _where,
    np.bincount: _bincount,
    np.nan_to_num: _nan_to_num,
    np.arange: lambda a, *limits: torch.arange(*limits, device=a.tensor.device),
    np.array_split: lambda a, x, parts: x.tensor.tensor_split(parts),
    np.count_nonzero: lambda a, x, axis=None: x.tensor.count_nonzero(axis),
    np.einsum: lambda a, equation, *operands: torch.einsum(equation, *map(a.beside, operands)),
    np.flatnonzero: lambda a, x: x.tensor.ravel().nonzero()[:, 0],
    np.full_like: lambda a, x, value: torch.full_like(x.tensor, value),
    np.hstack: lambda a, arrays: torch.hstack([a.beside(each) for each in arrays]),
    np.vdot: lambda a, x, y: a.beside(x).ravel().dot(a.beside(y).ravel()),  # autocast would round `@`
    np.zeros_like: lambda a, x: torch.zeros_like(x.tensor),
}
