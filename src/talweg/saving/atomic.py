"""Writing a file so that it is either all new or as it was."""

import contextlib
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from talweg.errors import InputError


def check_writable(path: str) -> None:
    """Find out before the work that `replacing` would fail. Only a trial can tell: permissions do not bind root."""
    if os.path.exists(path) and not os.access(path, os.W_OK):
        raise InputError(f"cannot write {path}: permission denied")
    if os.path.exists(path) and not os.path.isfile(path):
        return
    if not os.path.isdir(folder := os.path.dirname(path) or "."):
        raise InputError(f"cannot write {path}: there is no folder {folder}")
    try:
        with contextlib.suppress(FileNotFoundError):
            os.stat(path)  # the name may be too long
        tempfile.TemporaryFile(dir=Path(path).resolve().parent).close()
    except OSError as error:
        raise InputError(f"cannot write {path}: {str(error.strerror).lower()}") from None


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A draft beside `path`, which takes its place only if the block ends without an error."""
    final = Path(os.path.expanduser(path))  # Path's own raises where there is no such home
    if final.exists() and not final.is_file():  # a device or a pipe must be written to, never replaced
        with final.open("wb") as stream:
            yield stream
        return
    final = final.resolve()
    draft = final.with_name(f".talweg-{secrets.token_hex(6)}.part")
    try:
        with draft.open("xb") as stream:
            if final.exists():
                shutil.copymode(final, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(final)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
