"""The estimators on PyTorch tensors. PyTorch is loaded only by a caller who has one."""

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


def is_tensor(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def on_device(X: Any) -> bool:
    """Whether `as_rows` has left these rows on a device."""
    return isinstance(X, getattr(sys.modules.get("talweg.torch.arrays"), "DeviceArray", ()))


def as_rows(X: Any) -> Any:
    """A tensor as an array that shares its memory. Anything else as it is."""
    if not is_tensor(X):
        return X
    from talweg.torch.rows import array_of

    return array_of(X)


def on_host(values: Any) -> Any:
    """Targets, weights or offsets, which are checked in NumPy."""
    if not is_tensor(values):
        return values
    return (values.double() if values.is_floating_point() and values.itemsize < 4 else values).numpy(force=True)


def tensorwise(method: F) -> F:
    """Let a method of X and an offset answer a tensor with another on the same device."""

    @functools.wraps(method)
    def answer(self: Any, X: Any, offset: Any = None) -> Any:
        if not is_tensor(X):
            return method(self, X, on_host(offset))
        from talweg.torch.rows import tensor_of

        return tensor_of(method(self, as_rows(X), on_host(offset)), X.device)

    return answer  # type: ignore[return-value]
