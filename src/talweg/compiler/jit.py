"""The compile policy. Nothing is compiled until it is first called."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from llvmlite.binding import ffi
from numba.core import sigutils
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import overload, register_jitable

from talweg.compiler.cache import KernelCache
from talweg.compiler.forks import hold_across_forks

F = TypeVar("F", bound=Callable[..., Any])

# Kernels never allocate: without reference counts an array view costs nothing, and they load faster.
# NaN and infinity keep their meaning everywhere, since that is how bad input and divergence are noticed.
IN_ORDER: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy", "_nrt": False}
ANY_ORDER: dict[str, Any] = IN_ORDER | {"fastmath": {"contract", "reassoc", "nsz"}}
INLINED: dict[str, Any] = {"forceinline": True, "no_cfunc_wrapper": True, "no_cpython_wrapper": True}

hold_across_forks(global_compiler_lock._lock, ffi.lib._lock._lock)


def kernel(function: F) -> F:
    """Compile a loop that Python calls. It releases the GIL, may reorder sums, and is cached on disk."""
    compiled = numba.njit(nogil=True, no_cfunc_wrapper=True, **ANY_ORDER)(function)
    compiled._cache = KernelCache(f"{function.__module__}.{function.__qualname__}")
    return compiled


def loop(function: F) -> F:
    """Mark a part of a kernel, which is inlined and may reorder sums."""
    return register_jitable(**ANY_ORDER, **INLINED)(function)


def formula(function: F) -> F:
    """Mark arithmetic that runs as written, both inside kernels and on arrays."""
    return register_jitable(**IN_ORDER, **INLINED)(function)


def compiled_as(function: Callable[..., Any], options: dict[str, Any] = IN_ORDER) -> Callable[[F], F]:
    """Register a chooser that is given argument types and returns the body of `function` inside kernels."""
    return overload(function, strict=False, jit_options=options | INLINED)


def callback(function: Callable[..., Any], signature: Any, keep: bool) -> CFunc:
    """Compile a function that kernels call by address, so that they need not be rebuilt for each one."""
    compiled = CFunc(function, sigutils.normalize_signature(signature), {}, dict(IN_ORDER))
    if keep:
        compiled._cache = KernelCache(f"{function.__module__}.{function.__qualname__}")
    compiled.compile()
    return compiled
