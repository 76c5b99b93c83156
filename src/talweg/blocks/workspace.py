"""What solvers keep beside the rows of a block."""

from typing import Literal

import numpy as np

#: Some rows, and for each its weight × curvature, scaled up by the rows that it stands for.
Sample = tuple[np.ndarray, np.ndarray]
SampleName = Literal["sample", "exact_sample"]
#: The fields that `Rows.allocate` can make. A sweep sees them whole, and each block its own part.
Allocated = Literal["scores", "line_start", "slopes", "curvature", "theta", "remembered_slopes", "training_weight"]


class Workspace:
    """Arrays, and tuples of them. A field does not exist until it is set, and arrays have a row for each row."""

    #: At the point that was evaluated last, with a column for each score. Softmax keeps probabilities as curvature.
    scores: np.ndarray
    slopes: np.ndarray
    curvature: np.ndarray
    #: The scores at the start of a line search.
    line_start: np.ndarray

    #: The rows of the solver's Hessian, and those of the certificate's.
    sample: Sample
    exact_sample: Sample
    #: Weight × squared distance from the centre, and that times the curvature. A sample is drawn by the second.
    leverage: np.ndarray
    importance: np.ndarray

    #: The dual point under test, where it differs from the slopes: the rows, their groups, their θ and θ − slope.
    dual_point: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
    #: θ − slope on every row, before θ is projected.
    dual_change: np.ndarray

    #: The targets, with the wild ones moved closer to their scores.
    winsorised: np.ndarray

    #: The iterate of dual coordinate ascent.
    theta: np.ndarray
    #: The weighted slopes that SAGA and SVRG remember.
    remembered_slopes: np.ndarray

    #: Each row's fold, or its share in each if it stands for many; the rows of the fold that is held out; and the
    #: weights that are left.
    fold: np.ndarray
    held_out: np.ndarray
    training_weight: np.ndarray

    #: An additive model's codes: each row's place on each covariate's axis, and its cell in each pair's grid.
    places: tuple[np.ndarray, ...]
    cells: tuple[np.ndarray, ...]
    #: Weight × curvature, and the scores, where its Hessian was last measured.
    measured_curvature: np.ndarray
    measured_scores: np.ndarray

    def start_line(self) -> None:
        """Keep the scores as `line_start`. Until the next evaluation, `scores` means nothing."""
        self.line_start, self.scores = self.scores, self.line_start

    def discard(self, name: Literal["leverage", "importance", "dual_point", "dual_change"]) -> None:
        """Free a field, if it is set."""
        vars(self).pop(name, None)
