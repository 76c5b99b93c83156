"""Writing a file so that it is either all new or as it was."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A draft beside `path`, which takes its place only if the block ends without an error."""
    final = Path(path).expanduser()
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
