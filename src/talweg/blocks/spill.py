"""A store of objects, which it keeps in memory while there is room, and after that in a temporary file.

The file has no name, so the system removes it however the process ends. An object comes back with its arrays
mapped from the file: only the pages that are touched take memory, and only until the object is let go.
A forked child shares the file with its parent, so it must never write to it, not even by flushing a buffer as it ends.
"""

import mmap
import os
import pickle
import tempfile
import threading
from collections import defaultdict
from itertools import accumulate
from typing import IO, Any, NamedTuple

#: A cache line, so that an array in the file is as well aligned as one in memory.
ALIGNMENT = 64


class InMemory(NamedTuple):
    item: Any
    size: int


class OnDisk(NamedTuple):
    place: int
    #: Of the pickle, and of each array that it refers to.
    sizes: tuple[int, ...]

    @property
    def starts(self) -> list[int]:
        """Where each part starts, and where the last one ends."""
        return [0, *accumulate(size + -size % ALIGNMENT for size in self.sizes)]

    @property
    def capacity(self) -> int:
        """A power of two, so that slots can be used again. What is never written takes no disk."""
        return max(mmap.ALLOCATIONGRANULARITY, 1 << (self.starts[-1] - 1).bit_length())


Handle = InMemory | OnDisk


class SpillStore:
    def __init__(self, room: float) -> None:
        """`room` is how many bytes may stay in memory."""
        self.room = room
        self._file: IO[bytes] | None = None
        self._owner = os.getpid()
        self._end = 0
        self._free: dict[int, list[int]] = defaultdict(list)
        self._lock = threading.Lock()

    @property
    def on_disk(self) -> bool:
        return self._file is not None

    def put(self, item: Any, size: int = 1) -> Handle:
        """What is written to a contiguous array of the item, once `get` has returned it, stays written."""
        with self._lock:
            if size <= self.room:
                self.room -= size
                return InMemory(item, size)
        self._check_owner()
        arrays: list[pickle.PickleBuffer] = []
        parts = [memoryview(pickle.dumps(item, 5, buffer_callback=arrays.append)), *(a.raw() for a in arrays)]
        handle = OnDisk(0, tuple(map(len, parts)))
        with self._lock:
            if not self._free[handle.capacity]:
                self._free[handle.capacity].append(self._end)
                self._end += handle.capacity
            handle = handle._replace(place=self._free[handle.capacity].pop())
            try:
                file = self._file = self._file or tempfile.TemporaryFile(buffering=0, prefix="talweg-")  # noqa: SIM115
                file.seek(handle.place)
                for part in parts:
                    _write_all(file, part)
                    _write_all(file, memoryview(bytes(-len(part) % ALIGNMENT)))
            except OSError as error:
                advice = f"{error.strerror}, while writing the temporary cache. Set TMPDIR to a folder with more room"
                raise OSError(error.errno, advice, tempfile.gettempdir()) from None
        return handle

    def get(self, handle: Handle) -> Any:
        if isinstance(handle, InMemory):
            return handle.item
        self._check_owner()
        assert self._file is not None
        starts = handle.starts
        view = memoryview(mmap.mmap(self._file.fileno(), starts[-1], offset=handle.place))
        head, *arrays = (view[start : start + size] for start, size in zip(starts, handle.sizes, strict=False))
        return pickle.loads(head, buffers=arrays)

    def drop(self, handle: Handle) -> None:
        """Let the next item take its place. No array of it may be in use."""
        with self._lock:
            if isinstance(handle, OnDisk):
                self._free[handle.capacity].append(handle.place)
            else:
                self.room += handle.size

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def _check_owner(self) -> None:
        if self._owner != os.getpid():
            raise RuntimeError("a fit from a temporary file cannot go on in a forked process: start a new fit there")


def _write_all(file: IO[bytes], content: memoryview) -> None:
    """A file with no buffer may take only a part at each call."""
    while content:
        content = content[file.write(content) :]
