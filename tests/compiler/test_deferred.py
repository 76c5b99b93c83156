"""Registrations that wait for Numba."""

import sys
from functools import partial

import numba  # noqa: F401  # once it is loaded, a registration runs at once

from talweg.compiler import deferred


def test_a_long_queue_of_registrations_that_ask_for_more_does_not_overflow_the_stack():
    done, count = [], sys.getrecursionlimit()
    deferred._waiting.extend(partial(deferred.with_numba, partial(done.append, i)) for i in range(count))
    deferred.register_all()
    assert done == list(range(count))
