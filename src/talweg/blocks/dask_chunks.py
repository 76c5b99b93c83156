"""The chunks of Dask collections, taken so that what belongs together is computed together.

A task may give other rows, or the same rows in another order, each time it runs: a sample, a shuffle, a query. Dask
runs a task once for all that wait on its key, but optimising a collection merges its tasks under new keys. So
collections that must agree are never optimised one by one, and a single task takes the same chunk of each.
"""

import contextlib
import math
import re
import secrets
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from talweg.errors import InputError
from talweg.extras import extra

#: How Dask names the tasks that turn a data frame into an array.
FROM_FRAME = re.compile(r"(?:.*-)?values-[0-9a-f]+")
#: Chunks that are computed twice, to see whether they stay the same. A few, since the first may be empty or constant.
PROBED_CHUNKS = 4


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__")


def aligned(X: Any, measure: bool = False, **others: Any) -> list[Any]:
    """Cut X and what goes with its rows into the same chunks of whole rows.

    Parameters
    ----------
    X : Dask array or data frame
    measure : bool
        Whether the number of rows in each chunk must be known, which may take a pass.
    **others : array-like, Dask collection, scalar or None
        By the names that messages give them.

    Returns
    -------
    list
        X and then the others, as Dask arrays. A scalar or None is as it was.
    """
    if hasattr(X, "columns") and not any(map(is_dask, others.values())):
        X = X.optimize()  # it has nothing to agree with, and may read fewer columns
    X = _array(X)
    if X.ndim != 2:
        raise InputError(f"X must have rows and columns, and has the shape {X.shape}")
    arrays = {name: _array(values) for name, values in others.items() if not (values is None or np.isscalar(values))}
    if any(not each.ndim for each in arrays.values()):
        raise InputError(f"{', '.join(arrays)} must have a value for each row")
    for name, values in arrays.items():
        if is_dask(others[name]) and _frame_layers(values) != _frame_layers(X):
            _check_repeatable(name, values)
    alike = all(_unmeasured(each) and each.numblocks[0] == X.numblocks[0] for each in (X, *arrays.values()))
    if not alike and arrays:
        X, *measured = _measured([X, *arrays.values()], strict=True)
        for name, values in zip(list(arrays), measured, strict=True):
            if len(values) != len(X):
                raise InputError(f"X has the shape {X.shape} and {name} {values.shape}: they need the same rows")
            arrays[name] = values.rechunk({0: X.chunks[0]})
    elif measure:
        (X,) = _measured([X], strict=False)
    return [X, *(others | arrays).values()]


def map_chunks(function: Callable[..., Any], arrays: Sequence[Any], like: np.ndarray) -> Any:
    """Apply a function to the same chunk of several arrays, in tasks whose names no other call has.

    Parameters
    ----------
    function : callable
    arrays : sequence
        As `aligned` gives them.
    like : ndarray
        It has the type and the columns of the answers.

    Returns
    -------
    Dask array
    """
    return _from_chunks(_tasks(function, arrays), arrays[0].chunks[0], like)


def delayed_chunks(function: Callable[..., Any], arrays: Sequence[Any]) -> list[Any]:
    """As `map_chunks`, for answers of any kind: a delayed object for each chunk."""
    from dask.delayed import Delayed

    name, graph, count = _tasks(function, arrays)
    return [Delayed((name, i), graph, layer=name) for i in range(count)]


def one_at_a_time(parts: Sequence[Any]) -> Iterator[Any]:
    """Compute the partitions of one collection in turn. Work that several of them need is done once, and kept."""
    import dask
    from dask.delayed import Delayed

    graph = dict(parts[0].dask)
    shared = _shared_keys(graph, [part.key for part in parts])
    if shared and _has_client():  # a cluster's shuffle must run whole, and its workers can spill what they hold
        parts = dask.persist(*parts, optimize_graph=False)
    elif shared:
        for held in dask.persist(*(Delayed(key, graph) for key in shared), optimize_graph=False):
            graph[held.key] = held.dask[held.key]
        parts = [Delayed(part.key, graph) for part in parts]
    return (part.compute() for part in parts)


def digest(values: Any) -> int:
    """A sum that tells other rows from these, whatever their order.

    Parameters
    ----------
    values : ndarray, CSR matrix, pandas data frame or series, scalar or None

    Returns
    -------
    int
    """
    if hasattr(values, "columns"):
        return sum(digest(column) for _, column in values.items())
    values = np.atleast_1d(values.data if hasattr(values, "indptr") else values)
    if values.ndim > 1 and values.dtype in (np.float32, np.float64):  # the bulk of the data, at the speed of memory
        return int(values.view(f"u{values.itemsize}").sum(dtype=np.uint64))
    with contextlib.suppress(TypeError, ValueError):  # cells such as lists have no hash, and are never fitted
        return int(_hashes(values).sum())
    return len(values)


def _has_client() -> bool:
    from dask.base import get_scheduler

    return hasattr(getattr(get_scheduler(), "__self__", None), "scheduler")


def _shared_keys(graph: dict[Any, Any], keys: Sequence[Any]) -> set[Any]:
    """Where the work for one of these keys meets the work for an earlier one."""
    from dask.core import get_dependencies

    first_user: dict[Any, int] = {}
    shared = set()
    for user, key in enumerate(keys):
        waiting = [key]
        while waiting:
            if (key := waiting.pop()) not in first_user:
                first_user[key] = user
                waiting += get_dependencies(graph, key)
            elif first_user[key] != user:
                shared.add(key)
    return shared


def _array(values: Any) -> Any:
    """A Dask array with whole rows in each chunk. A frame's own `values` would optimise it."""
    import dask.array

    if is_dask(values) and hasattr(values, "to_dask_array"):
        tasks = _tasks(np.asarray, [values])
        return _from_chunks(tasks, (math.nan,) * tasks[2], np.asarray(values._meta))
    whole = dask.array.asarray(values)
    return whole.rechunk({1: -1}) if whole.ndim == 2 and whole.numblocks[1] > 1 else whole


def _frame_layers(array: Any) -> set[str]:
    return {name for name in array.dask.layers if FROM_FRAME.fullmatch(str(name))}


def _check_repeatable(name: str, array: Any) -> None:
    """An array that Dask made of a frame has its own copy of the frame's tasks, so it can agree with no other run."""
    import dask

    stride = math.ceil(array.numblocks[0] / PROBED_CHUNKS)
    first, second = (dask.compute(*delayed_chunks(_checksum, [array])[::stride]) for _ in range(2))
    if first != second:
        raise InputError(
            f"{name} comes out differently each time it is computed, and Dask computes it apart from X, so their rows "
            "cannot be matched. Give the data frames themselves, without .values or to_dask_array, or persist the frame"
        )


def _checksum(chunk: Any) -> int:
    """Unlike `digest`, it depends on the order of the rows."""
    return zlib.crc32(_hashes(np.asarray(chunk)).tobytes())


def _hashes(values: np.ndarray) -> np.ndarray:
    plain = values.astype(object) if values.dtype.kind in "SUT" else values
    return extra("dask", "pandas").util.hash_array(plain.ravel())


def _unmeasured(array: Any) -> bool:
    return math.isnan(array.shape[0])


def _measured(arrays: list[Any], strict: bool) -> list[Any]:
    """With the length of each chunk known. If `strict`, a chunk that comes out with another length is an error."""
    import dask

    counts = dask.compute(*(delayed_chunks(_length, [each]) if _unmeasured(each) else None for each in arrays))
    return [
        each if lengths is None else _with_lengths(each, tuple(lengths), strict)
        for each, lengths in zip(arrays, counts, strict=True)
    ]


def _with_lengths(array: Any, lengths: tuple[int, ...], strict: bool) -> Any:
    import dask.array

    known = dask.array.Array(array.dask, array.name, (lengths, *array.chunks[1:]), meta=array._meta)
    if not strict:
        return known
    like = np.empty((0, *array.shape[1:]), array.dtype)
    return map_chunks(_of_length, [known, dask.array.from_array(np.array(lengths), 1)], like)


def _length(chunk: Any) -> int:
    return chunk.shape[0]


def _of_length(chunk: Any, length: np.ndarray) -> Any:
    if chunk.shape[0] != length[0]:
        raise InputError(
            f"a chunk had {length[0]:,} rows, and {chunk.shape[0]:,} when it was computed again, so its rows cannot be "
            "matched with others. Take X and y from one Dask collection, or persist them"
        )
    return chunk


def _tasks(function: Callable[..., Any], collections: Sequence[Any]) -> tuple[str, Any, int]:
    """The name of a new layer with a task for each chunk, the graph that ends in it, and the number of tasks."""
    from dask.highlevelgraph import HighLevelGraph

    lazy = [_delayed(each) for each in collections if is_dask(each)]
    call = partial(_call, function, [[] if is_dask(each) else [each] for each in collections])
    name = f"talweg-{secrets.token_hex(8)}"
    layer: dict[Any, Any] = {
        (name, i): (call, *(chunk.key for chunk in chunks)) for i, chunks in enumerate(zip(*lazy, strict=True))
    }
    return name, HighLevelGraph.from_collections(name, layer, [chunks[0] for chunks in lazy]), len(layer)


def _delayed(collection: Any) -> list[Any]:
    chunks = collection.to_delayed(optimize_graph=False)
    return chunks if isinstance(chunks, list) else list(chunks.flat)


def _call(function: Callable[..., Any], constants: list[list[Any]], *chunks: Any) -> Any:
    """Each empty list among the constants is the place of a chunk."""
    remaining = iter(chunks)
    return function(*(constant[0] if constant else next(remaining) for constant in constants))


def _from_chunks(tasks: tuple[str, Any, int], lengths: tuple[float, ...], like: np.ndarray) -> Any:
    import dask.array
    from dask.highlevelgraph import HighLevelGraph

    name, graph, count = tasks
    if like.ndim > 1:  # the key of a chunk has an index for each axis
        layer: dict[Any, Any] = {(name, i, 0): graph.layers[name][name, i] for i in range(count)}
        graph = HighLevelGraph({**graph.layers, name: layer}, graph.dependencies)
    return dask.array.Array(graph, name, (lengths, *((width,) for width in like.shape[1:])), meta=like[:0])
