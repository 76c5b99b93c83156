"""The locks by which calls of an online model take turns, and what a fork does about them."""

import os
import threading
import time
from typing import Any
from weakref import WeakValueDictionary

import talweg.compiler.forks  # noqa: F401  # its handlers must run after these, since a model may be compiling

#: Seconds for which a fork waits for calls in other threads. One may be waiting for the thread that forks.
CALL_PATIENCE = 30.0

_owners: WeakValueDictionary[int, Any] = WeakValueDictionary()
_forking = threading.local()


def give_lock(owner: Any) -> None:
    """Set an object's `_lock`. A fork waits for it, so that the child finds the object whole and the lock free."""
    owner._lock = threading.RLock()
    _owners[id(owner)] = owner


def _living() -> list[Any]:
    return [owner for reference in _owners.valuerefs() if (owner := reference()) is not None]


def _acquire_all() -> None:
    deadline = time.monotonic() + CALL_PATIENCE
    _forking.held = []
    for owner in _living():
        if owner._lock.acquire(timeout=max(deadline - time.monotonic(), 0)):
            _forking.held.append(owner._lock)


def _release_all() -> None:
    while _forking.held:
        _forking.held.pop().release()


def _renew_all() -> None:
    _release_all()
    for owner in _living():
        give_lock(owner)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_acquire_all, after_in_parent=_release_all, after_in_child=_renew_all)
