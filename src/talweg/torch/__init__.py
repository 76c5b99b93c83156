"""A PyTorch optimizer that needs no rate, and two ways to look at a network's loss. docs/pytorch.md describes them."""

from talweg.extras import extra

extra("torch", "torch")

from talweg.torch.diagnostics import loss_surface, sharpness  # noqa: E402
from talweg.torch.optimizer import Optimizer  # noqa: E402

__all__ = ["Optimizer", "loss_surface", "sharpness"]
