"""PyTorch's global random numbers, held still so that dropout is the same in each of several evaluations."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor


class Bookmark:
    """Where the generators stand, of the CPU and of the devices that these tensors are on."""

    def __init__(self, tensors: Iterable[Tensor]) -> None:
        devices = {tensor.device for tensor in tensors if not tensor.is_cpu}
        self.states = {device: torch.get_device_module(device).get_rng_state(device) for device in devices}
        self.states[torch.device("cpu")] = torch.get_rng_state()

    def rewind(self, seed: int | None = None) -> None:
        """Go back there, or to the start of a seed's numbers."""
        for device, state in self.states.items():
            if seed is not None:
                state = torch.Generator(device).manual_seed(seed).get_state()
            if device.type == "cpu":
                torch.set_rng_state(state)
            else:
                torch.get_device_module(device).set_rng_state(state, device)


@contextmanager
def borrowed(tensors: Iterable[Tensor]) -> Iterator[Bookmark]:
    """Leave the generators as they were found."""
    bookmark = Bookmark(tensors)
    try:
        yield bookmark
    finally:
        bookmark.rewind()
