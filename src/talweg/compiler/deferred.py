"""Numba, put off until something must be compiled. Importing it takes longer than a small fit does."""

import sys
import threading
from collections import deque
from collections.abc import Callable
from importlib import import_module
from typing import Any

from talweg.compiler.forks import hold_across_forks

#: Held while anything is registered, compiled or loaded.
LOCK = threading.RLock()
hold_across_forks(LOCK)

_waiting: deque[Callable[[], Any]] = deque()
_is_registering = False


class LazyModule:
    """A module that is imported when one of its names is first used."""

    def __init__(self, name: str) -> None:
        self._module_name = name

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(import_module(self._module_name), name)


numba = LazyModule("numba")
types = LazyModule("numba.core.types")
cgutils = LazyModule("numba.core.cgutils")
extending = LazyModule("numba.extending")
ir = LazyModule("llvmlite.ir")


def with_numba(register: Callable[[], Any]) -> None:
    """Run this before anything is compiled: now if Numba is already loaded, and otherwise when it is needed."""
    _waiting.append(register)
    if "numba" in sys.modules:
        register_all()


def register_all() -> None:
    """Tell Numba all that has been put off."""
    global _is_registering
    with LOCK:
        # What one registration asks for waits its turn, or the stack would grow with the length of the queue.
        while _waiting and not _is_registering:
            register = _waiting.popleft()
            try:
                _is_registering = True
                register()
            except KeyboardInterrupt:  # most likely while Numba was being imported
                _waiting.appendleft(register)
                raise
            finally:
                _is_registering = False
