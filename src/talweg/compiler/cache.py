"""A disk cache for compiled kernels, keyed on the source that they are built from.

Numba's own cache misses edits to a callee in another file, and two processes that write its index at once
can pair a signature with the wrong code. Here each kernel is one file, named by a hash of all that shaped it
and moved into place atomically, so there is no index to go wrong. A file starts with a checksum, since damaged machine
code would kill the process or compute something else.
"""

import contextlib
import hashlib
import logging
import os
import pickle
import secrets
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

log = logging.getLogger("talweg.compiler")

#: A kernel is built from these parts, its own, and those of its arguments' classes, and from no other.
SHARED_SOURCES = ("compiler", "maths", "blocks", "kernels", "inputs")
#: Numba's switches that change the code, and are often set for one run of a debugger.
SWITCHES = ("OPT", "BOUNDSCHECK", "LOOP_VECTORIZE", "SLP_VECTORIZE", "DEBUGINFO_DEFAULT")
CHECKSUM_BYTES = hashlib.sha256().digest_size


@cache
def source_digest(part: str) -> str | None:
    """Of a folder or a module at the top of the package, on disk or in a zip. None if it is frozen into a program."""
    try:
        entries = [entry for entry in files("talweg").iterdir() if entry.name.partition(".")[0] == part]
        sources = [(file.name, hashlib.sha256(file.read_bytes()).hexdigest()) for file in _modules(entries)]
    except OSError:
        return None
    return _digest(*sources) if sources else None


def _modules(entries: Iterable[Traversable]) -> Iterator[Traversable]:
    """The Python files among and below these, in a fixed order. Bytecode counts where it is installed as the module."""
    for entry in sorted(entries, key=lambda each: each.name):
        if entry.name.endswith((".py", ".pyc")) and entry.is_file():
            yield entry
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _modules(entry.iterdir())


def _digest(*facts: Any) -> str:
    return hashlib.sha256(" ".join(map(str, facts)).encode()).hexdigest()


def _checksum(path: Path, payload: bytes) -> bytes:
    """It covers the name too, so that one kernel's file cannot pass for another's."""
    return hashlib.sha256(f"{path.parent.name}/{path.name}".encode() + payload).digest()


def directory() -> Path | None:
    """The folder for these versions of the shared sources, the compiler and Python. None for a user with no home."""
    try:
        root = numba.config.CACHE_DIR or platformdirs.user_cache_dir()
    except RuntimeError:
        return None
    if not numba.config.CACHE_DIR and not os.path.isabs(root):  # an older platformdirs leaves the ~ as it is
        return None
    versions = numba.__version__, llvmlite.__version__, np.__version__, sys.version
    return Path(root, "talweg", _digest(*versions, *map(source_digest, SHARED_SOURCES))[:16])


def is_ours(kind: Any) -> bool:
    """Whether edits to this class or function change `source_digest`, so that code built on it is safe to keep."""
    return str(kind.__module__).startswith("talweg.")


class KernelCache(NullCache):
    """Stands in for Numba's cache on one compiled function."""

    def __init__(self, name: str) -> None:
        self.name = name
        # Read on import. After a later edit or upgrade, this process would file its old code under the new source.
        for part in (*SHARED_SOURCES, name.split(".")[1]):
            source_digest(part)

    def path(self, signature: Any, codegen: Any) -> Path | None:
        """The file for these argument types, or None if some source is not hashed, as that of a user's class."""
        arguments = getattr(signature, "args", signature)
        nested = [part for each in arguments for part in (each, *getattr(each, "types", ()))]
        kinds = [each.instance_class for each in nested if hasattr(each, "instance_class")]
        if not all(map(is_ours, kinds)):
            return None
        parts = sorted({name.split(".")[1] for name in (self.name, *(kind.__module__ for kind in kinds))})
        folder = directory()
        if folder is None or not all(map(source_digest, (*SHARED_SOURCES, *parts))):
            return None
        switches = [getattr(numba.config, name) for name in SWITCHES]
        key = _digest(self.name, *map(source_digest, parts), arguments, codegen.magic_tuple(), *switches)
        return folder / f"{key[:32]}.kernel"

    def load_overload(self, sig: Any, target_context: Any) -> CompileResult | None:
        if path := self.path(sig, target_context.codegen()):
            with contextlib.suppress(OSError):
                content = path.read_bytes()
                checksum, payload = content[:CHECKSUM_BYTES], content[CHECKSUM_BYTES:]
                if checksum == _checksum(path, payload):
                    return CompileResult._rebuild(target_context, *pickle.loads(payload))
        log.info("compiling %s", self.name)
        return None

    def save_overload(self, sig: Any, cres: CompileResult) -> None:
        # Code that holds the address of a large global array is good in this process only.
        path = self.path(sig, cres.codegen)
        if path is None or cres.library.has_dynamic_globals:
            return
        temporary = path.with_name(secrets.token_hex(8))  # tempfile's would be unreadable to the cache's other users
        with contextlib.suppress(OSError):  # with nowhere to write, each process compiles for itself
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                payload = dumps(cres._reduce())
                temporary.write_bytes(_checksum(path, payload) + payload)
                temporary.replace(path)
            finally:
                temporary.unlink(missing_ok=True)
