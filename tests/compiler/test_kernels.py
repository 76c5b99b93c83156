"""Calls through a kernel's entry, against the same function run by Python."""

import pickle
import time
from typing import NamedTuple

import numpy as np
import pytest

from talweg.compiler import clock
from talweg.compiler.jit import Kernel
from talweg.io.sparse.scanning import count_separators


class Pair(NamedTuple):
    rows: np.ndarray
    scale: float


def kernel(function):
    """Kept out of the disk cache, which does not follow edits to this file."""
    function.__module__ = "talweg.unknown"
    return Kernel(function)


def test_each_kind_of_array_gets_code_of_its_own():
    def corner(pair):
        return pair.rows[1, 2] * pair.scale, pair.rows.shape[0]

    compiled, X = kernel(corner), np.arange(24.0).reshape(4, 6)
    arrays = [X, X.astype(np.float32), np.asfortranarray(X), X[::2, ::-2], X.astype(np.int64)]
    for rows in arrays * 2:
        assert compiled(Pair(rows, 0.5)) == corner(Pair(rows, 0.5))
    assert len(compiled._versions) == len(arrays)


def test_numbers_pass_in_and_out_unchanged():
    same = kernel(lambda values: values)
    values = (True, -(2**62), np.uint64(2**64 - 1), np.int32(-3), np.uint8(200), 0.1, np.float32(0.1), None, (1, ()))
    assert same(values) == values
    assert [type(each) for each in same(values)[:3]] == [bool, int, int]
    assert same(-1) == -1
    with pytest.raises(OverflowError):
        same(2**63)
    with pytest.raises(TypeError, match="not str"):
        same("text")


def test_a_read_only_array_never_reaches_code_that_writes():
    def fill(out):
        out[0] = 1.0

    compiled, out = kernel(fill), np.zeros(1)
    compiled(out)
    assert out[0] == 1
    out[0], out.flags.writeable = 0, False
    with pytest.raises(Exception, match="readonly"):
        compiled(out)
    assert out[0] == 0


def test_an_error_in_a_kernel_is_raised():
    def refuse(x):
        if x < 0:
            raise ValueError("negative")
        return x

    compiled = kernel(refuse)
    assert compiled(2) == 2
    with pytest.raises(ValueError, match="negative"):
        compiled(-2)


def test_a_kernel_is_pickled_by_name():
    assert pickle.loads(pickle.dumps(count_separators)) is count_separators


def test_the_clock_leaves_out_compiling(monkeypatch):
    now = [100.0]
    monkeypatch.setattr(clock, "_state", clock._state)
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    compiled = kernel(lambda x: x)
    monkeypatch.setattr(compiled._cache, "read", lambda *_: now.__setitem__(0, now[0] + 60))
    began = clock.working_time()
    compiled(1)
    now[0] += 2
    assert now == [162]
    assert clock.working_time() - began == pytest.approx(2)
