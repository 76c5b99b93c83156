"""A rule's step on many CPU tensors in one threaded kernel, which reads and writes each number once."""

import hashlib
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from talweg.blocks.threads import in_parallel
from talweg.compiler.deferred import cgutils
from talweg.compiler.intrinsics import load_each, pointer, store_each
from talweg.compiler.jit import formula, intrinsic, kernel
from talweg.maths.elementary import exp, log, log1p
from talweg.torch.tracing import as_python, traced

TYPES = {torch.float32: np.float32, torch.float64: np.float64}
#: Any other subclass may keep its numbers somewhere else than at its address.
PLAIN_TENSORS = (Tensor, torch.nn.Parameter)
#: A thread is worth waking for this many coordinates.
MIN_WORK = 500_000


def fits(w: Tensor, other: Tensor) -> bool:
    """Whether both are plain memory without gaps, in one order. The kernel goes by address and checks nothing."""
    return (
        w.is_cpu
        and other.is_cpu
        and w.dtype in TYPES
        and other.dtype is w.dtype
        and type(w) in PLAIN_TENSORS
        and type(other) in PLAIN_TENSORS
        and other.layout is w.layout is torch.strided
        and other.shape == w.shape
        and not other.is_neg()
        and other.data_ptr() != 0  # autograd's own zeros, such as the gradient of sgn, have no memory
        and ((w.is_contiguous() and other.is_contiguous()) or (w.stride() == other.stride() and _has_no_gaps(w)))
    )


def _has_no_gaps(w: Tensor) -> bool:
    """As when channels come last, or after a transpose."""
    return w.permute(sorted(range(w.ndim), key=w.stride, reverse=True)).is_contiguous()


def step(move: Callable[..., Any], items: Sequence[Sequence[Tensor]]) -> None:
    """Each item is g, w and the slots, all of one type and laid out alike. `move` maps those to all but g."""
    addresses = np.array([each.data_ptr() for item in items for each in item], np.intp)
    starts = np.cumsum([0, *(item[0].numel() for item in items)])
    like = (np.empty(0, TYPES[items[0][0].dtype]),) * len(items[0])
    total = int(starts[-1])
    program = as_python(traced(move, len(like)))
    run = _compiled(program.body)
    threads = max(1, min(torch.get_num_threads(), total // MIN_WORK))

    def share(n: int) -> None:
        constants = tuple(np.array(program.constants, like[0].dtype))
        run(constants, like, addresses, starts, total * n // threads, total * (n + 1) // threads)

    in_parallel(share, range(threads), threads)
    # Autograd must refuse a graph that was built on the old weights.
    torch.autograd.graph.increment_version([item[1] for item in items])


@intrinsic
def _placed(typing: Any, arrays: Any, addresses: Any) -> Any:
    """Arrays of these types, at the addresses behind a pointer. Their lengths mean nothing."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        moved = []
        for n, (kind, value) in enumerate(zip(arrays, cgutils.unpack_tuple(builder, values[0]), strict=True)):
            array = context.make_array(kind)(context, builder, value)
            array.data = builder.inttoptr(builder.load(builder.gep(values[1], [cgutils.intp_t(n)])), array.data.type)
            moved.append(array._getvalue())
        return context.make_tuple(builder, arrays, moved)

    return arrays(arrays, addresses), build


@cache
def _compiled(body: str) -> Callable[..., None]:
    """It is named after the arithmetic itself, so the disk cache may keep even a user's own rule."""
    name = f"step_{hashlib.sha256(body.encode()).hexdigest()[:24]}"
    scope: dict[str, Any] = vars(np) | {"__name__": __name__, "exp": exp, "log": log, "log1p": log1p}
    exec(f"def {name}(given, constants): {body}", scope)
    move = formula(scope[name])

    def run(constants: Any, like: Any, addresses: np.ndarray, starts: np.ndarray, low: int, high: int) -> None:
        """Move the coordinates from `low` to `high`, counted through all the tensors."""
        for i in range(len(starts) - 1):
            arrays = _placed(like, pointer(addresses, i * len(like)))
            for j in range(max(low, starts[i]) - starts[i], min(high, starts[i + 1]) - starts[i]):
                store_each(arrays[1:], j, move(load_each(arrays, j), constants))

    run.__qualname__ = f"run_{name}"
    return kernel(run)
