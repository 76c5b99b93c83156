"""Makes `fork` safe while another thread is at work.

A child inherits every lock as it stood, but only the thread that forked. So a fork waits until no other thread is
compiling, or importing for Talweg, and the child gets new locks where the work that they guard can simply be redone.
"""

import os
import sys
import threading
import time
import traceback
from functools import cached_property
from types import FrameType
from typing import Any

#: Seconds for which a fork waits for an import. It may never end, if it is itself waiting for the thread that forks.
IMPORT_PATIENCE = 30.0
#: Seconds between tries. Locks are let go in between, since their holders may take them in any order.
RETRY_INTERVAL = 0.02
#: `inspect.CO_GENERATOR`. That module is slow to load.
GENERATOR_FLAG = 0x20

_locks: list[Any] = []
_forking = threading.local()


def hold_across_forks(*locks: Any) -> None:
    """Have every fork wait for these reentrant locks, so that the child finds what they guard whole."""
    _locks.extend(locks)


def _before_fork() -> None:
    held = _forking.held = []
    deadline = time.monotonic() + IMPORT_PATIENCE
    while True:
        for lock in _locks:
            if not lock.acquire(timeout=RETRY_INTERVAL):
                break
            held.append(lock)
        if len(held) == len(_locks) and (time.monotonic() > deadline or not _others_import()):
            return
        _release()
        time.sleep(RETRY_INTERVAL)


def _release() -> None:
    while _forking.held:
        _forking.held.pop().release()


def _others_import() -> bool:
    frames = sys._current_frames()
    return any(_imports_for_talweg(frames[thread]) for thread in frames.keys() - {threading.get_ident()})


def _imports_for_talweg(innermost: FrameType) -> bool:
    """Whether this stack may be running one of Talweg's modules, or an import that Talweg's code has led to."""
    importing = False
    for frame, _ in traceback.walk_stack(innermost):
        module = str(frame.f_globals.get("__name__"))
        importing = importing or module.startswith("importlib._bootstrap") or frame.f_code.co_name == "<module>"
        if importing and module.partition(".")[0] == "talweg":
            return True
    # The thread runs on while its stack is read, and a generator that it has left no longer knows its caller.
    return bool(frame.f_code.co_flags & GENERATOR_FLAG)


def _renew_property_locks() -> None:
    """Before Python 3.12, all instances of a class share one lock for each cached property."""
    modules = [module for name, module in sys.modules.items() if name.startswith("talweg.") and module]
    classes = {value for module in modules for value in vars(module).values() if isinstance(value, type)}
    for member in (member for each in classes for member in vars(each).values()):
        if isinstance(member, cached_property):
            vars(member)["lock"] = threading.RLock()


if hasattr(os, "register_at_fork"):
    # Later handlers run first. This one must run before that of `logging`, whose lock a compiling thread may need.
    import logging  # noqa: F401

    os.register_at_fork(before=_before_fork, after_in_parent=_release, after_in_child=_release)
    if sys.version_info < (3, 12):
        os.register_at_fork(after_in_child=_renew_property_locks)
