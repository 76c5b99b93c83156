"""What the fit of either kind of model gives."""

from typing import NamedTuple

import numpy as np

from talweg.glm.fit import Refit
from talweg.glm.result import Progress, Result
from talweg.tabular.features.encoding import Encoding
from talweg.tabular.model.intervals import Errors
from talweg.tabular.model.term_fits import TermFits
from talweg.wording import progress


class Estimated(NamedTuple):
    """The first six are as in `FittedTable`."""

    encoding: Encoding
    coef: np.ndarray
    intercept: np.ndarray
    result: Result
    errors: Errors
    term_fits: TermFits
    refit: Refit
    #: Sentences for the summary.
    remarks: tuple[str, ...] = ()


def show_progress(state: Progress) -> None:
    """Tell the user of an epoch."""
    gap = f", gap {state.gap:.2g}" if state.gap < state.objective else ""  # until then there is no real bound
    progress.info("fitting: epoch %d, objective %.8g%s", state.epoch, state.objective, gap)
