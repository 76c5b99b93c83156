"""The normal approximation to the coefficients' posterior, from the curvature of the penalised objective.

Each score has a Hessian of its own, and the features of a wide term have only their diagonal. Columns are centred,
which sets the intercept apart.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cho_solve, lapack

from talweg.blocks.matrix import as_matrix, stacked
from talweg.blocks.rows import Block, Rows
from talweg.glm.additive.design import Design
from talweg.glm.additive.variances import Likelihood
from talweg.glm.quadratic.cholesky import unit_cholesky
from talweg.glm.quadratic.hessians import own_curvature, uncentred
from talweg.kernels import passes
from talweg.kernels.coded_gram import coded_gram


def free_share(scores: int) -> float:
    """Softmax ignores what all classes share, so only this share of its coefficients counts."""
    return 1.0 if scores == 1 else 1 - 1 / scores


def row_curvature(block: Block) -> np.ndarray:
    """Weight × curvature for each score, scaled so that classes of equal size have the true Hessian between them."""
    own, weight = own_curvature(block.workspace.curvature), block.weight[:, None]
    return np.where(weight > 0, weight * own, 0.0) / free_share(own.shape[1])


class Curvature(NamedTuple):
    """Of the weighted loss, from each row's `measured_curvature`, with a first index for the score."""

    design: Design
    #: The columns whose matrix is formed.
    formed: np.ndarray
    matrix: np.ndarray
    #: These two are for every column. The last of the diagonal is the intercept's.
    diagonal: np.ndarray
    centre: np.ndarray


def measured(rows: Rows, design: Design, earlier: Curvature | None, even: bool = False) -> Curvature:
    """At the point that was evaluated last; or where an earlier design's was, whose entries are then used again.

    With `even`, each row gets the mean curvature. That of a smoothed kink lies in a few rows, and by chance.
    """
    formed = np.flatnonzero(design.gathered([np.full(len(term.active), term.wide) for term in design.terms], 1.0) == 0)
    old, new = design.shared_columns(earlier.design) if earlier else (formed[:0], formed[:0])
    fresh = np.setdiff1d(formed, new)
    cross, diagonal, sums = rows.total(_curvature_sums, fresh, formed, earlier is None, even)
    centre = sums / np.maximum(sums[:, -1:], 1e-300)
    centre[:, -1] = 0.0
    matrix = cross = cross - sums[:, formed, None] * centre[:, None, fresh]
    if earlier:
        both = np.isin(new, formed)
        old, new, fresh = (
            np.searchsorted(*each) for each in ((earlier.formed, old[both]), (formed, new[both]), (formed, fresh))
        )
        matrix = np.empty((len(sums), len(formed), len(formed)))
        matrix[:, new[:, None], new] = earlier.matrix.take(old, axis=1).take(old, axis=2)
        matrix[:, :, fresh], matrix[:, fresh] = cross, cross.transpose(0, 2, 1)
    diagonal = diagonal - sums * centre
    diagonal[:, formed] = np.einsum("kjj->kj", matrix)
    return Curvature(design, formed, matrix, np.maximum(diagonal, 0.0), centre)


def _curvature_sums(
    block: Block, pivots: np.ndarray, formed: np.ndarray, anew: bool, even: bool
) -> tuple[np.ndarray, ...]:
    X: Any = block.X
    if anew:
        omega, weight = row_curvature(block), block.weight[:, None]
        block.workspace.measured_curvature = weight * omega.sum(axis=0) / (weight.sum() or 1.0) if even else omega
    omega, origin = block.workspace.measured_curvature, np.zeros(X.shape[1] + 1)
    cross = np.zeros((omega.shape[1], len(formed), len(pivots)))
    for k in range(len(cross) if len(pivots) else 0):
        cross[k] = coded_gram(X, block.every, omega[:, k], pivots, formed, origin)[0]
    sums = squares = passes.weighted_sum(X, block.every, omega)  # a level's feature is its own square
    if X.rest:
        text: Any = stacked(X.rest)
        squares = passes.weighted_sum(replace(X, rest=as_matrix(text._replace(data=text.data**2))), block.every, omega)
    return cross, squares, sums


class Posterior:
    """Under the ridge `l2`, with the coefficients that are not `free` held at zero.

    Its covariance is `noise` times the inverse Hessian, so the prior's variances are noise / l2.
    """

    def __init__(self, curvature: Curvature, l2: np.ndarray, noise: float, free: np.ndarray) -> None:
        self.curvature, self.l2, self.noise, self.free = curvature, l2, noise, free
        self.total = np.maximum(curvature.diagonal + l2, 1e-300)
        self.scale = (free * self.total**-0.5)[:, curvature.formed]
        self.factors = []
        for matrix, scale in zip(curvature.matrix, self.scale, strict=True):
            scaled = matrix * scale
            scaled *= scale[:, None]
            self.factors.append(unit_cholesky(scaled))

    def solve(self, G: np.ndarray) -> np.ndarray:
        """The inverse Hessian times a gradient."""
        centre, formed = self.curvature.centre, self.curvature.formed
        G = G - G[:, -1:] * centre
        V = G / self.total
        for k, (lower, scale) in enumerate(zip(self.factors, self.scale, strict=True)):
            if len(formed):
                V[k, formed] = scale * cho_solve((lower, True), scale * G[k, formed], check_finite=False)
            V[k] = uncentred(V[k], centre[k])
        return V - V.mean(axis=0) if len(V) > 1 else V

    @cached_property
    def roots(self) -> list[np.ndarray]:
        """For each score, the R whose RᵀR is the inverse of the scaled Hessian."""
        return [lapack.dtrtri(each, lower=1)[0] if len(each) else each for each in self.factors]

    @cached_property
    def kept(self) -> np.ndarray:
        """The share of each coefficient's prior variance that the data leave."""
        share = self.l2 / self.total
        share[:, self.curvature.formed] *= [np.einsum("ij,ij->j", root, root) for root in self.roots]
        return np.where(self.free, share.clip(1e-300, 1.0), 1.0)

    def freedom(self) -> np.ndarray:
        """Each column's effective degrees of freedom, and the intercept's."""
        return (1 - self.kept).sum(axis=0) * free_share(len(self.total))

    def log_volume_ratio(self) -> float:
        """The log of the determinant of the Hessian, less that of the ridge alone."""
        diagonal = np.log(self.total[:, :-1] / self.l2[:-1]).sum(where=self.free[:, :-1])
        return float(diagonal + 2 * sum(np.log(each.diagonal()).sum() for each in self.factors)) * free_share(
            len(self.total)
        )

    def likelihood(self, W: np.ndarray) -> Likelihood:
        """What the data say of each coefficient, once all the others are integrated out."""
        kept, prior = self.kept.copy(), self.l2 / self.noise
        kept[:, -1] = 1.0
        return Likelihood((W * prior / kept) ** 2 / free_share(len(W)), prior * (1 - kept) / kept)

    def relative_covariances(self, columns: np.ndarray) -> np.ndarray:
        """For each score, the covariance of some formed columns, which rise, in units of their prior's deviations."""
        places = np.searchsorted(self.curvature.formed, columns)
        scales = np.where(self.free[:, columns], np.sqrt(self.l2[columns] / self.total[:, columns]), 1.0)
        parts = [root[places[0] :, places] * scale for root, scale in zip(self.roots, scales, strict=True)]
        return np.stack([part.T @ part for part in parts])
