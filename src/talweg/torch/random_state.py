"""PyTorch's global random numbers, held still so that dropout is the same in each of several evaluations."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor


class GeneratorStates:
    """A copy of the generators' states, on the CPU and on the devices that these tensors are on."""

    def __init__(self, tensors: Iterable[Tensor]) -> None:
        devices = {tensor.device for tensor in tensors if not tensor.is_cpu}
        self.states = {device: torch.get_device_module(device).get_rng_state(device) for device in devices}
        self.states[torch.device("cpu")] = torch.get_rng_state()

    def restore(self, seed: int | None = None) -> None:
        """Put the generators back in these states, or in the first state of a seed."""
        for device, state in self.states.items():
            if seed is not None:
                state = torch.Generator(device).manual_seed(seed).get_state()
            if device.type == "cpu":
                torch.set_rng_state(state)
            else:
                torch.get_device_module(device).set_rng_state(state, device)


@contextmanager
def preserved_generators(tensors: Iterable[Tensor]) -> Iterator[GeneratorStates]:
    """Leave the generators as they were found."""
    states = GeneratorStates(tensors)
    try:
        yield states
    finally:
        states.restore()
