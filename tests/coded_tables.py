"""Random coded matrices, with the dense arrays that they stand for."""

import numpy as np
from scipy import sparse

from talweg.blocks.coded import basis_of, coded_matrix, coding_of


def coded_table(rows, seed=0, rest=True, levels=300):
    """Numbers of both widths, a category with a dropped level, one with many, a spline-like term and sparse text."""
    random = np.random.default_rng(seed)
    numbers = [random.normal(size=rows), (50 + random.normal(size=rows)).astype(np.float32)]
    small = np.eye(4)[:, 1:]
    wide = np.eye(levels)
    curve = random.normal(size=(20, 5)) * (random.random((20, 5)) < 0.5)
    tables, types = (small, wide, curve), (np.uint8, np.uint16, np.uint32)
    codes = [(len(table) * random.random(rows) ** 2).astype(kind) for table, kind in zip(tables, types, strict=True)]
    text = random.normal(size=(rows, 7)) * (random.random((rows, 7)) < 0.2) * rest
    parts = [small[codes[0]], numbers[0][:, None], wide[codes[1]], text, curve[codes[2]], numbers[1][:, None]]
    dense, first = np.hstack(parts), np.cumsum([0, *(part.shape[1] for part in parts)])
    bases = [
        basis_of(len(table), np.arange(len(table))[:, None], first[place] + np.arange(table.shape[1]), table)
        for table, place in zip(tables, (0, 2, 4), strict=True)
    ]
    only_text = np.zeros_like(dense)
    only_text[:, first[3] : first[4]] = text
    coding = coding_of(dense.shape[1], [first[1], first[5]], bases)
    return coded_matrix(coding, rows, numbers, codes, sparse.csr_array(only_text) if rest else None), dense


def written_out(X):
    X = X.to_csr()
    return sparse.csr_array((X.data, X.indices, X.indptr), X.shape).toarray()
