import numpy as np
import pytest

from talweg.compiler.jit import kernel
from talweg.maths.elementary import exp, log, log1p


@kernel
def apply(x, out):
    for i in range(len(x)):
        out[0, i], out[1, i], out[2, i] = exp(x[i]), log(x[i]), log1p(x[i])


@pytest.mark.parametrize(("row", "expected"), [(0, np.exp), (1, np.log), (2, np.log1p)])
def test_compiled_functions_match_the_c_library_to_rounding(row, expected):
    rng = np.random.default_rng(0)
    special = [0, -0.0, 1, -1, 5e-324, 709.7, 709.9, -745, -746, np.inf, -np.inf, np.nan]
    x = np.r_[special, rng.uniform(-700, 700, 5000), rng.uniform(-1, 2, 5000), 10 ** rng.uniform(-310, 308, 5000)]
    out = np.empty((3, len(x)))
    apply(x, out)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(out[row], expected(x), rtol=7e-16, atol=1e-323)
