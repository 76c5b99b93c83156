"""Adaptive filters, for real and complex signals.

Arithmetic is in float64, or in complex128 from the first complex block on. Where a book writes wᴴx, its w is
`weights.conj()`. `rate`, `leakage`, `epsilon` and `forgetting` may be assigned between blocks, as in `f.rate = 0` to
hold the weights. A block that is refused, or on which LMS diverges, leaves the filter as it was. Keep RLS's memory of
1/(1 − forgetting) samples above `taps`.

The predictions of `analyze` assume Gaussian inputs that are independent from sample to sample. A delay line is not, so
on one the measured stable rate is lower. The textbook limit 2/λmax bounds only the mean of the weights.
"""

from talweg.filters.analysis import analyze
from talweg.filters.lms import LMS, NLMS
from talweg.filters.rls import RLS

__all__ = ["LMS", "NLMS", "RLS", "analyze"]
