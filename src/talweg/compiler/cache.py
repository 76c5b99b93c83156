"""A disk cache for compiled kernels, keyed on the source that they are built from.

Numba's own cache misses edits to a callee in another file, and two processes that write its index at once
can pair a signature with the wrong code. Here each kernel is one file, named by a hash of all that shaped it
and moved into place atomically, so there is no index to go wrong.
"""

import contextlib
import hashlib
import logging
import pickle
import secrets
import sys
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
#: A kernel is built from these parts, its own, and those of its arguments' classes, and from no other.
SHARED_SOURCES = ("compiler", "maths", "blocks", "kernels", "inputs")
#: Numba's switches that change the code, and are often set for one run of a debugger.
SWITCHES = ("OPT", "BOUNDSCHECK", "LOOP_VECTORIZE", "SLP_VECTORIZE", "DEBUGINFO_DEFAULT")


@cache
def source_digest(part: str) -> str:
    """Of a folder or a module at the top of the package."""
    paths = sorted([*(PACKAGE / part).rglob("*.py"), *PACKAGE.glob(f"{part}.py")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


def _digest(*facts: Any) -> str:
    return hashlib.sha256(" ".join(map(str, facts)).encode()).hexdigest()


def directory() -> Path:
    """The folder for this version of the shared sources, of Numba and of Python."""
    shared = _digest(numba.__version__, sys.version, *map(source_digest, SHARED_SOURCES))
    return Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir()) / "talweg" / shared[:16]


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
        """The file for these argument types, or None if one is a user's class, whose source is not hashed."""
        arguments = getattr(signature, "args", signature)
        nested = [part for each in arguments for part in (each, *getattr(each, "types", ()))]
        kinds = [each.instance_class for each in nested if hasattr(each, "instance_class")]
        if not all(map(is_ours, kinds)):
            return None
        parts = sorted({name.split(".")[1] for name in (self.name, *(kind.__module__ for kind in kinds))})
        switches = [getattr(numba.config, name) for name in SWITCHES]
        key = _digest(self.name, *map(source_digest, parts), arguments, codegen.magic_tuple(), *switches)
        return directory() / f"{key[:32]}.kernel"

    def load_overload(self, sig: Any, target_context: Any) -> CompileResult | None:
        if path := self.path(sig, target_context.codegen()):
            with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
                return CompileResult._rebuild(target_context, *pickle.loads(path.read_bytes()))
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
                temporary.write_bytes(dumps(cres._reduce()))
                temporary.replace(path)
            finally:
                temporary.unlink(missing_ok=True)
