"""Forks themselves are tested in blocks/test_threads.py."""

import sys

from talweg.compiler import forks


def test_a_stack_that_changed_while_it_was_read_is_not_taken_for_one_that_imports_nothing():
    [left] = (sys._getframe() for _ in range(1))
    assert forks._imports_for_talweg(left)
    assert not forks._imports_for_talweg(sys._getframe())
