"""A disk cache for compiled kernels, keyed on the source that they are built from.

Numba's own cache misses edits to a callee in another file, and two processes that write its index at once
can pair a signature with the wrong code. Here each kernel is one file, named by a hash of all that shaped it
and moved into place atomically, so there is no index to go wrong. A file starts with a checksum, since damaged machine
code would kill the process or compute something else.

The kernels that were built with the package are files of the same kind. They are always tried first, so that what the
cache holds never decides which code runs.
"""

import contextlib
import hashlib
import os
import pickle
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import llvmlite.binding
import numpy as np

from talweg.compiler import processor
from talweg.compiler.machine_code import MachineCode

#: A kernel is built from these parts, its own, and those of its arguments' classes, and from no other.
SHARED_SOURCES = ("compiler", "maths", "blocks", "kernels", "inputs")
#: The package's folder of kernels that were built with it.
BUILT = "built"
#: While a wheel is built, these variables give the folder to fill and the level of processor to fill it for.
BUILD_FOLDER, BUILD_LEVEL = "TALWEG_BUILD_FOLDER", "TALWEG_BUILD_LEVEL"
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


def _checksum(folder: Traversable, name: str, payload: bytes) -> bytes:
    """It covers the name too, so that one kernel's file cannot pass for another's."""
    return hashlib.sha256(f"{folder.name}/{name}".encode() + payload).digest()


def _folder_name(*facts: Any) -> str:
    """Code is good for one platform, one layout of Python's objects and one version of the shared sources."""
    platform = llvmlite.binding.get_process_triple(), object.__basicsize__
    return _digest(*platform, *map(source_digest, SHARED_SOURCES), *facts)[:16]


def built_directory() -> Traversable | None:
    """The folder of the kernels built for this processor's level. None if Numba is told to compile in another way."""
    return None if processor.switches() else files("talweg") / BUILT / _folder_name(processor.levels()[0])


def directory() -> Path | None:
    """The folder for what this processor, compiler and Python compile. None for a user with no home."""
    import platformdirs  # most runs find all that they need among the built kernels

    if BUILD_FOLDER in os.environ:
        return Path(os.environ[BUILD_FOLDER], _folder_name(os.environ[BUILD_LEVEL]))
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    try:
        root = chosen or platformdirs.user_cache_dir()
    except RuntimeError:
        return None
    if not chosen and not os.path.isabs(root):  # an older platformdirs leaves the ~ as it is
        return None
    versions = _numba_version(), llvmlite.__version__, np.__version__, sys.version
    return Path(root, "talweg", _folder_name(*versions, processor.exact(), processor.switches()))


@cache
def _numba_version() -> str:
    from importlib.metadata import version

    return version("numba")


def is_ours(kind: Any) -> bool:
    """Whether edits to this class or function change `source_digest`, so that code built on it is safe to keep."""
    return str(kind.__module__).startswith("talweg.")


class KernelCache:
    """The files of one function. Each version is known by a description of its arguments, and by their classes."""

    def __init__(self, name: str) -> None:
        self.name = name
        # Read on import. After a later edit or upgrade, this process would file its old code under the new source.
        for part in (*SHARED_SOURCES, name.split(".")[1]):
            source_digest(part)

    def file_name(self, description: str, classes: Sequence[type]) -> str | None:
        """None if some source is not hashed, as that of a user's class."""
        if not all(map(is_ours, classes)):
            return None
        parts = sorted({name.split(".")[1] for name in (self.name, *(kind.__module__ for kind in classes))})
        if not all(map(source_digest, (*SHARED_SOURCES, *parts))):
            return None
        return f"{_digest(self.name, *map(source_digest, parts), description)[:32]}.kernel"

    def read(self, description: str, classes: Sequence[type]) -> MachineCode | None:
        name = self.file_name(description, classes)
        return (_read(built_directory(), name) or _read(directory(), name)) if name else None

    def write(self, description: str, classes: Sequence[type], code: MachineCode) -> None:
        if not (name := self.file_name(description, classes)) or not (folder := directory()):
            return
        temporary = folder / os.urandom(8).hex()  # tempfile's would be unreadable to the cache's other users
        with contextlib.suppress(OSError):  # with nowhere to write, each process compiles for itself
            folder.mkdir(parents=True, exist_ok=True)
            try:
                payload = pickle.dumps(tuple(code))
                temporary.write_bytes(_checksum(folder, name, payload) + payload)
                temporary.replace(folder / name)
            finally:
                temporary.unlink(missing_ok=True)


def _read(folder: Traversable | None, name: str) -> MachineCode | None:
    if folder is not None:
        with contextlib.suppress(OSError):
            content = (folder / name).read_bytes()
            checksum, payload = content[:CHECKSUM_BYTES], content[CHECKSUM_BYTES:]
            if checksum == _checksum(folder, name, payload):
                return MachineCode(*pickle.loads(payload))
    return None
