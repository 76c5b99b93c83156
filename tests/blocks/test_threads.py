"""Threads under limits, at the end of a process and across a fork. What could hang runs in a process of its own."""

import os
import subprocess
import sys
import threading

import joblib
import pytest

from talweg.blocks import threads
from talweg.blocks.limits import available_cores

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="the system cannot fork")

FIT = """
import atexit, os, signal, sys, threading, time
import numpy as np
from talweg.glm.fit import fit_linear
from talweg.glm.settings import Settings
from talweg.maths.losses.registry import make_loss

X = np.random.default_rng(0).normal(size=(40_000, 10))

def fit(n_jobs=2, observer=None):
    return fit_linear(X, X[:, 0], make_loss("squared"), Settings(n_jobs=n_jobs), observer=observer).result.objective

def in_child(work):
    '''The exit status of a forked child that does this work, which has a minute.'''
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    signal.alarm(60)
    sys.exit(not work())

def meanwhile(work):
    '''Return once another thread, doing this work, has called `pause`.'''
    threading.Thread(target=work).start()
    paused.wait()

def pause(*_):
    if threading.current_thread() is not threading.main_thread() and not paused.is_set():
        paused.set()
        time.sleep(0.3)

paused = threading.Event()
"""


def printed(program, **environment):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", FIT + program]
    ran = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=300)
    assert (ran.returncode, ran.stderr) == (0, "")
    return ran.stdout.split()


def test_omp_num_threads_keeps_a_fit_to_one_thread_unless_it_asks_for_more():
    program = "fit(-1); print(threading.active_count()); fit(3); print(threading.active_count() > 1)"
    assert printed(program, OMP_NUM_THREADS="1") == ["1", "True"]


def test_joblibs_workers_share_the_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    counts = joblib.Parallel(n_jobs=2)([joblib.delayed(threads.thread_count)(-1)])
    assert counts == [max(1, available_cores() // 2)]


def test_with_one_thread_a_background_call_is_left_to_whoever_needs_it(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert threads.in_background(threading.get_ident).result() == threading.get_ident()
    assert threads.in_background(threading.get_ident, n_jobs=2).result() != threading.get_ident()
    assert isinstance(threads.in_background(int, "x").exception(), ValueError)


def test_no_more_background_calls_run_at_once_than_there_are_threads():
    gate = threading.Event()
    first = [threads.in_background(gate.wait, n_jobs=2) for _ in range(2)]
    threading.Timer(0.1, gate.set).start()
    assert threads.in_background(gate.is_set, n_jobs=2).result()
    assert all(each.result() for each in first)


def test_where_no_thread_can_start_the_caller_does_the_work(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threads, "_pool", threads.ThreadPool())
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert threads.in_parallel(abs, [-1, -2, -3], 3) == [1, 2, 3]
    assert list(threads.one_ahead(iter("abc"))) == ["a", "b", "c"]


def test_an_error_comes_only_after_the_other_threads_have_ended():
    ended = []

    def work(item):
        threading.Event().wait(0.1 * (item == 2))
        ended.append(1 / (item - 1))

    with pytest.raises(ZeroDivisionError):
        threads.in_parallel(work, range(3), 3)
    assert ended == [-1, 1]


def test_a_fit_after_the_main_thread_has_ended():
    program = """
def late():
    threading.main_thread().join()
    print(fit())

print(fit(3))
atexit.register(lambda: print(fit(4)))
threading.Thread(target=late).start()
"""
    first, *later = map(float, printed(program))
    assert later == pytest.approx([first, first])


@needs_fork
def test_a_fork_while_another_thread_compiles_fits_or_imports(tmp_path):
    (tmp_path / "slow.py").write_text("import __main__\n__main__.pause()\n")
    program = f"""
from functools import cached_property
from threadpoolctl import threadpool_info, threadpool_limits
from talweg.compiler.cache import KernelCache
from talweg.extras import extra
from talweg.glm.oracle import Oracle

load = KernelCache.read
KernelCache.read = lambda *arguments: pause() or load(*arguments)
meanwhile(fit)
print(in_child(fit), flush=True)
best = fit()

def blas_threads():
    return {{each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}}

for thread in threading.enumerate()[1:]:
    thread.daemon or thread.join()
threadpool_limits(2, "blas")
for member in vars(Oracle).values():
    if isinstance(member, cached_property):
        member.func = lambda self, func=member.func: pause() or func(self)
paused.clear()
meanwhile(fit)
print(in_child(lambda: blas_threads() == {{2}} and fit() == best and blas_threads() == {{2}}), flush=True)

sys.path.append({str(tmp_path)!r})
for thread in threading.enumerate()[1:]:
    thread.daemon or thread.join()
paused.clear()
meanwhile(lambda: extra("slow", "slow"))
print(in_child(lambda: extra("slow", "slow")))
"""
    assert printed(program) == ["0", "0", "0"]


@needs_fork
def test_a_forked_child_leaves_its_parents_temporary_file_alone():
    program = """
from talweg.blocks.spill import SpillStore

store = SpillStore(0)
handle = store.put(np.arange(5.0))

def refused(method, argument):
    try:
        method(argument)
    except RuntimeError as error:
        return "forked" in str(error)

def child():
    own = SpillStore(0)
    works = own.get(own.put(np.ones(3))).sum() == 3
    return works and refused(store.get, handle) and refused(store.put, np.ones(5)) and not store.close()

print(in_child(child), store.get(handle).sum(), store.get(store.put(np.ones(2))).sum())
"""
    assert printed(program) == ["0", "10.0", "2.0"]


@needs_fork
def test_the_first_use_of_an_estimator_may_come_during_a_fork_and_after_the_main_thread():
    program = """
import os, signal, threading, time
import talweg

def late():
    threading.main_thread().join()
    talweg.LinearRegressor

def fork():
    threading.main_thread().join()
    time.sleep(0.05)
    if not os.fork():
        signal.alarm(60)
        os._exit(not talweg.LinearRegressor)
    print(os.wait()[1])

threading.Thread(target=late).start()
if sys.version_info < (3, 12):  # later versions refuse to fork so late
    threading.Thread(target=fork).start()
else:
    print(0)
"""
    ran = subprocess.run([sys.executable, "-c", "import sys" + program], capture_output=True, text=True, timeout=300)
    assert (ran.stdout, ran.stderr) == ("0\n", "")
