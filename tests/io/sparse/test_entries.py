import numpy as np
from scipy.sparse import csr_array

from talweg.io.sparse.entries import MAX_RANK_SORT, Entries
from talweg.io.sparse.keys import ABSENT, KeyTable


def test_rows_short_and_long_are_tidied_as_scipy_does():
    rng = np.random.default_rng(0)
    ends = np.cumsum([0, 0, 1, 40, MAX_RANK_SORT, 0, MAX_RANK_SORT + 1, 3, 5000, 2])
    keys, values = rng.integers(0, 900, ends[-1]), rng.integers(1, 9, ends[-1]).astype(float)
    canonical = Entries(ends, keys.astype(np.uint32), values).canonical()
    peer = csr_array((values, keys, ends), copy=True)
    peer.sum_duplicates()
    for ours, theirs in [(canonical.ends, peer.indptr), (canonical.keys, peer.indices), (canonical.values, peer.data)]:
        assert np.array_equal(ours, theirs)


def test_keys_are_numbered_as_a_dict_would():
    rng = np.random.default_rng(0)
    pool = np.concatenate([[0, 2**32 - 1], rng.integers(0, 2**32, 5000), 4096 * np.arange(3000)]).astype(np.uint32)
    table, numbers = KeyTable(), {}
    for keys in rng.choice(pool, (3, 4000)):
        before = len(numbers)
        for key in keys.tolist():
            numbers.setdefault(key, len(numbers))
        assert keys[table.add(keys)].tolist() == list(numbers)[before:]
    assert table.find(pool).tolist() == [numbers.get(key, ABSENT) for key in pool.tolist()]
