"""The compile policy. Nothing is compiled, and Numba is not imported, until a call finds no code on disk."""

import logging
from collections.abc import Callable, Sequence
from functools import cached_property, partial, update_wrapper
from typing import Any, TypeVar, cast

from talweg.compiler import backend, clock, machine_code
from talweg.compiler.arguments import describe, guards, named_tuples
from talweg.compiler.backend import Compiled
from talweg.compiler.cache import KernelCache
from talweg.compiler.deferred import LOCK, extending, numba, types, with_numba

F = TypeVar("F", bound=Callable[..., Any])

log = logging.getLogger("talweg.compiler")

# Kernels never allocate: without reference counts an array view costs nothing, and they need no run-time library.
# NaN and infinity keep their meaning everywhere, since that is how bad input and divergence are noticed.
IN_ORDER: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy", "_nrt": False}
ANY_ORDER: dict[str, Any] = IN_ORDER | {"fastmath": {"contract", "reassoc", "nsz"}}
NO_WRAPPERS: dict[str, Any] = {"no_cfunc_wrapper": True, "no_cpython_wrapper": True}
INLINED: dict[str, Any] = NO_WRAPPERS | {"forceinline": True}


def _no_version(*arguments: Any) -> Any:
    return NotImplemented


class Kernel:
    """A function with a version in machine code for each set of argument types. Arguments go by position."""

    __qualname__: str

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self._function = function
        self._cache = KernelCache(f"{function.__module__}.{function.__qualname__}")
        self._addresses: dict[tuple[Any, ...], int] = {}
        self._versions: tuple[Callable[..., Any], ...] = ()
        self._last_used: Callable[..., Any] = _no_version

    def __call__(self, *arguments: Any) -> Any:
        for version in self._versions:
            if (result := version(*arguments)) is not NotImplemented:
                self._last_used = version
                return result
        return self._add_version(arguments)(*arguments)

    def bound(self, *first: Any) -> Callable[..., Any]:
        """The kernel with its first arguments given, for calls so short that finding its version would show."""
        version: Callable[..., Any] = _no_version

        def call(*rest: Any) -> Any:
            nonlocal version
            if (result := version(*(first + rest))) is NotImplemented:
                result, version = self(*first, *rest), self._last_used
            return result

        return call

    def __reduce__(self) -> str:
        return self.__qualname__

    def _add_version(self, arguments: tuple[Any, ...]) -> Callable[..., Any]:
        description, classes = describe(arguments), named_tuples(arguments)
        with LOCK:
            if (key := (description, *classes)) not in self._addresses:
                self._addresses[key] = _address(
                    self._cache, description, classes, lambda: backend.compile_kernel(self._dispatcher, arguments)
                )
            version = machine_code.as_function(self._addresses[key], (g for each in arguments for g in guards(each)))
            self._versions = (version, *self._versions)
        return version

    @cached_property
    def _dispatcher(self) -> Any:
        return numba.njit(**ANY_ORDER, **NO_WRAPPERS)(self._function)

    @property
    def _numba_type_(self) -> Any:
        """What Numba takes it for when another kernel calls it."""
        return types.Dispatcher(self._dispatcher)


class Intrinsic:
    """A function that writes LLVM's instructions into the kernel that calls it."""

    def __init__(self, definition: Callable[..., Any], **options: Any) -> None:
        update_wrapper(self, definition)
        self._make = lambda: extending.intrinsic(**options)(definition) if options else extending.intrinsic(definition)

    def __call__(self, *arguments: Any) -> Any:
        raise NotImplementedError("only inside a kernel")

    @cached_property
    def _numba_type_(self) -> Any:
        self._made = self._make()  # Numba holds it weakly
        context = machine_code.registry.cpu_target.typing_context
        context.refresh()
        return context.resolve_value_type(self._made)


def _address(cache: KernelCache, description: str, classes: Sequence[type], make: Callable[[], Compiled]) -> int:
    with LOCK, clock.stopped():
        code = cache.read(description, classes)
        if code is None:
            log.info("compiling %s for %s", cache.name, description)
            code, movable = make()
            if movable:
                cache.write(description, classes, code)
        return machine_code.load(code)


def kernel(function: F) -> F:
    """Compile a loop that Python calls. It releases the GIL, may reorder sums, and is cached on disk."""
    return cast(F, Kernel(function))


def loop(function: F) -> F:
    """Mark a part of a kernel, which is inlined and may reorder sums."""
    with_numba(lambda: extending.register_jitable(**ANY_ORDER, **INLINED)(function))
    return function


def formula(function: F) -> F:
    """Mark arithmetic that runs as written, both inside kernels and on arrays."""
    with_numba(lambda: extending.register_jitable(**IN_ORDER, **INLINED)(function))
    return function


def compiled_as(function: Callable[..., Any], options: dict[str, Any] = IN_ORDER) -> Callable[[F], F]:
    """Register a chooser that is given argument types and returns the body of `function` inside kernels."""

    def register(chooser: F) -> F:
        with_numba(lambda: extending.overload(function, strict=False, jit_options=options | INLINED)(chooser))
        return chooser

    return register


def intrinsic(definition: Callable[..., Any] | None = None, **options: Any) -> Any:
    """As Numba's decorator of this name."""
    return Intrinsic(definition, **options) if definition else partial(Intrinsic, **options)


def callback(make: Callable[[Any], tuple[Callable[..., Any], Any]], kind: type) -> int:
    """The address of a function that kernels call, so that they need not be rebuilt for each one.

    `make(kind)` gives the function and its signature, and is called only if they must be compiled.
    """
    cache = KernelCache(f"{make.__module__}.{make.__qualname__}")
    description = f"{kind.__module__}.{kind.__qualname__}"
    return _address(cache, description, [kind], lambda: backend.compile_callback(*make(kind), IN_ORDER))
