import numpy as np
import pytest

from talweg.blocks.coded import basis_of, coded_matrix, coding_of
from talweg.blocks.matrix import check_finite, is_canonical, row_range, stacked, take_rows
from talweg.blocks.spill import SpillStore
from talweg.errors import InputError
from tests.coded_tables import coded_table, written_out


@pytest.mark.parametrize("rest", [False, True])
def test_rows_are_cut_taken_joined_and_spilled_like_an_array(rest):
    X, dense = coded_table(50, rest=rest)
    index, store = np.array([7, 3, 3, 49]), SpillStore(0)
    assert X.shape == dense.shape and is_canonical(X.to_csr())
    assert (written_out(X) == dense).all()
    assert (written_out(take_rows(X, index)) == dense[index]).all()
    assert (written_out(stacked(row_range(X, 30, 50), row_range(X, 5, 9))) == dense[np.r_[30:50, 5:9]]).all()
    assert (written_out(store.get(store.put(X))) == dense).all()
    store.close()


def test_parts_that_kernels_would_misread_are_refused():
    basis = basis_of(3, [0, 1, 2], [0, 1, 2])
    with pytest.raises(ValueError, match="same feature"):
        coding_of(3, [1], [basis])
    for code in (-1, 3):
        with pytest.raises(ValueError, match="outside"):
            coded_matrix(coding_of(3, [], [basis]), 1, [], [np.array([code])])


def test_a_bad_number_is_named():
    X = coded_matrix(coding_of(2, [1], []), 3, [np.array([0.0, 1.0, np.nan])], [])
    with pytest.raises(InputError, match="NaN in row 2, column 1"):
        check_finite(X)
