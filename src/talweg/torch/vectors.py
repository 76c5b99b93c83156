"""Several tensors as one vector."""

from collections.abc import Sequence

import torch
from torch import Tensor


def real(tensor: Tensor) -> Tensor:
    """As in torch.optim, a complex number is two coordinates."""
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def working_type(tensor: Tensor) -> torch.dtype:
    """At least float32. Half precision would lose Adam's ε, and the small changes to any running mean."""
    return torch.float64 if tensor.dtype is torch.float64 else torch.float32


def gradient_of(parameter: Tensor) -> Tensor:
    """Dense and real, and zero where there is none."""
    return real(torch.zeros_like(parameter) if parameter.grad is None else parameter.grad.to_dense())


def joined(tensors: Sequence[Tensor]) -> Tensor:
    """A copy, on the device of the first."""
    device = tensors[0].device
    vector = torch.cat([(each if each.device == device else each.to(device)).reshape(-1) for each in tensors])
    return vector.to(working_type(vector))


def parts(vector: Tensor, like: Sequence[Tensor]) -> list[Tensor]:
    """Views of a vector in the shapes that it was joined from."""
    pieces = vector.split([each.numel() for each in like])
    return [piece.view(each.shape) for piece, each in zip(pieces, like, strict=True)]
