"""A disk cache for compiled kernels, keyed on the source that they are built from.

Numba's own cache misses edits to a callee in another file, and two processes that write its index at once
can pair a signature with the wrong code. Here each kernel is one file, named by a hash of all that shaped it
and moved into place atomically, so there is no index to go wrong.
"""

import contextlib
import hashlib
import logging
import os
import pickle
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

log = logging.getLogger("talweg.compiler")

PACKAGE = Path(__file__).parent.parent
#: A kernel is built from these folders, its own, and those of its arguments' classes, and from no other.
SHARED_SOURCES = ("compiler", "maths", "data")


@cache
def source_digest(*folders: str) -> str:
    digest = hashlib.sha256(f"{numba.__version__} {sys.version}".encode())
    for folder in folders:
        for path in sorted([*(PACKAGE / folder).rglob("*.py"), *PACKAGE.glob(f"{folder}.py")]):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def directory() -> Path:
    return Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir()) / "talweg" / source_digest(*SHARED_SOURCES)


def is_ours(kind: type) -> bool:
    """Whether edits to this class change `source_digest`, so that code built on it is safe to keep."""
    return kind.__module__.startswith("talweg.")


class KernelCache(NullCache):
    """Stands in for Numba's cache on one compiled function."""

    def __init__(self, name: str) -> None:
        self.name = name

    def path(self, signature: Any, codegen: Any) -> Path | None:
        arguments = getattr(signature, "args", signature)
        nested = [part for each in arguments for part in (each, *getattr(each, "types", ()))]
        kinds = [each.instance_class for each in nested if hasattr(each, "instance_class")]
        if not all(map(is_ours, kinds)):
            return None
        own = source_digest(*sorted({name.split(".")[1] for name in (self.name, *(kind.__module__ for kind in kinds))}))
        key = hashlib.sha256(f"{self.name} {own} {arguments} {codegen.magic_tuple()}".encode()).hexdigest()
        return directory() / f"{key[:32]}.kernel"

    def load_overload(self, sig: Any, target_context: Any) -> CompileResult | None:
        if path := self.path(sig, target_context.codegen()):
            with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
                return CompileResult._rebuild(target_context, *pickle.loads(path.read_bytes()))
        log.info("compiling %s", self.name)
        return None

    def save_overload(self, sig: Any, cres: CompileResult) -> None:
        if path := self.path(sig, cres.codegen):
            with contextlib.suppress(OSError):  # with nowhere to write, each process compiles for itself
                path.parent.mkdir(parents=True, exist_ok=True)
                with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
                    draft.write(dumps(cres._reduce()))
                os.replace(draft.name, path)
