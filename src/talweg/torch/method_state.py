"""A method's memory as tensors, numbers and plain containers, which `torch.load(weights_only=True)` accepts."""

from typing import Any

import numpy as np
import torch

from talweg.maths.methods.rule import Memory, Method
from talweg.torch.arrays import DeviceArray


def to_saved(memory: Memory, query_point: Any = ...) -> Any:
    """The point where the next gradient is taken is left out, since the parameters themselves hold it.

    A flattened distributed checkpoint takes neither lists nor None. So a tuple is a dict with the keys "0", "1", ...,
    and None is zero, which every method reads as no memory too.
    """
    if memory is None:
        return 0.0
    if hasattr(memory, "_fields"):
        return {name: to_saved(each) for name, each in memory._asdict().items() if each is not query_point}
    if isinstance(memory, tuple):
        return {str(n): to_saved(each) for n, each in enumerate(memory)}
    if isinstance(memory, DeviceArray):
        return memory.tensor
    if isinstance(memory, np.ndarray):
        return torch.from_numpy(memory)
    return memory.item() if isinstance(memory, np.generic) else memory


def from_saved(method: Method, saved: Any, here: DeviceArray | np.ndarray) -> Memory:
    """With arrays of the same kind as `here`, the present point."""
    if isinstance(saved, dict) and "0" in saved:
        saved = [saved[str(n)] for n in range(len(saved))]
    if isinstance(saved, dict):
        fields = {name: from_saved(method, each, here) for name, each in saved.items()}
        return method.memory_type(*(fields.get(name, here) for name in method.memory_type._fields))
    if isinstance(saved, list):
        return tuple(from_saved(method, each, here) for each in saved)
    if not isinstance(saved, torch.Tensor):
        return saved
    return here.wrap(saved.to(here.tensor)) if isinstance(here, DeviceArray) else saved.numpy(force=True)
