"""The units in which a numeric target is fitted, so that neither its own nor a wild value changes the model."""

import math
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from talweg.io.table import Batch
from talweg.maths.elementary import EPSILON
from talweg.maths.losses.base import Loss
from talweg.maths.losses.registry import is_builtin
from talweg.tabular.features.profiles import Gather, RunningMoments
from talweg.tabular.features.quantiles import median
from talweg.tabular.fit.table_profile import TableProfile

#: A target is wild beyond this many median distances from the median. Under the normal law that is five standard
#: deviations, which one row in two million exceeds.
WILD_DISTANCE = 7.5
#: Wild targets with this share of the weight may be a population of their own, which some feature tells apart.
POPULATION_SHARE = 0.01
#: Wild rows stretch a column if the others have less than this share of its standard deviation.
STRETCHED = 0.5


class TargetUnits(NamedTuple):
    #: The solver sees (target − centre)/scale.
    centre: float = 0.0
    scale: float = 1.0
    #: The factor on the penalty that alpha sets.
    penalty_scale: float = 1.0
    #: The rows that were left out of the centre and the scale, and their share of the weight.
    wild: int = 0
    wild_share: float = 0.0
    #: The other targets lie within `limit` of `middle`.
    middle: float = 0.0
    limit: float = math.inf

    @property
    def has_population(self) -> bool:
        """Whether the wild targets are too many to be taken for mistakes."""
        return self.wild > 1 and self.wild_share >= POPULATION_SHARE

    @property
    def tame_range(self) -> tuple[float, float]:
        """Where the targets that are not wild lie, as the solver sees them."""
        middle = self.middle - self.centre
        return (middle - self.limit) / self.scale, (middle + self.limit) / self.scale


def target_units(loss: Loss, profile: TableProfile, gather: Gather, l1_ratio: float) -> TargetUnits:
    """Choose the units of a target that is numbers.

    Parameters
    ----------
    loss : Loss
        Only of the built-in losses is it known what a change of units does, so any other gets the target as it is.
    profile : TableProfile
    gather : callable
        Makes one more pass over the rows.
    l1_ratio : float
        The penalty's share of L1.

    Returns
    -------
    TargetUnits
    """
    column = profile.columns[profile.spec.roles.target]
    if not is_builtin(loss) or loss.link == "logit":
        return TargetUnits()
    if loss.link == "log":
        total = profile.weighted_exposure if profile.spec.roles.weighs_exposure(loss) else profile.weight
        return TargetUnits(penalty_scale=_curvature_at(loss, column.moments.mean * (profile.weight / total)))
    if not loss.scale_equivariant:
        return TargetUnits()
    if loss.has_linear_tails and column.low < column.high:
        return _robust_units(column.name, gather, l1_ratio)
    return TargetUnits(column.moments.mean, column.moments.scale(profile.weight))


def tame_moments(units: TargetUnits, profile: TableProfile, gather: Gather) -> dict[str, RunningMoments]:
    """The moments of the numeric columns that a row with a wild target stretches, without those rows.

    Such a row may lie on the line, far along it. A column in units that it set would need a vast coefficient to explain
    a target in the units of the rest, and the penalty would forbid that.
    """
    if not units.wild:
        return {}
    spec, columns = profile.spec, profile.columns
    names = [name for name in spec.columns if columns[name].numeric and columns[name].moments.deviation]
    tame = [TrimmedMoments(name, spec.roles.target, units.middle, units.limit) for name in names]
    gather(tame)
    # A column that is constant on the other rows, up to rounding, has only the whole table to take its scale from.
    return {
        each.name: each.moments
        for each in tame
        if EPSILON < each.moments.deviation / columns[each.name].moments.deviation < STRETCHED
    }


def _curvature_at(loss: Loss, mean: float) -> float:
    """A change of units multiplies a deviance and its curvature alike, so a penalty in these terms is free of them."""
    if not mean > 0 or loss.variance_power == 2:  # a bad target is named when the rows are encoded
        return 1.0
    return float(loss.curvature(mean, math.log(mean)))


def _robust_units(name: str, gather: Gather, l1_ratio: float) -> TargetUnits:
    """The mean and the standard deviation of the targets that are not wild."""
    middle = median(gather, partial(_numbers, name))
    # Ties at the median are passed over, or a target that is mostly zeros would have no spread.
    limit = WILD_DISTANCE * median(gather, partial(_distances_beyond, name, middle, 0.0))
    tame = TrimmedMoments(name, name, middle, limit)
    gather([tame])
    centre, scale = tame.moments.mean, tame.moments.scale(tame.moments.weight)
    wild_share = tame.wild_weight / (tame.wild_weight + tame.moments.weight)
    units = TargetUnits(centre, scale, 1.0, tame.wild, wild_share, middle, limit)
    # A robust loss pulls with bounded force, so a ridge in the units of the rest would keep a whole population out
    # of the model's reach. A lasso's pull is bounded too, and has no unit.
    if units.has_population and l1_ratio < 1:
        return units._replace(penalty_scale=limit / median(gather, partial(_distances_beyond, name, middle, limit)))
    return units


def _numbers(name: str, batch: Batch) -> np.ndarray:
    return batch[name].numbers()


def _distances_beyond(name: str, middle: float, limit: float, batch: Batch) -> np.ndarray:
    distances = np.abs(batch[name].numbers() - middle)
    return np.where(distances > limit, distances, np.nan)


class TrimmedMoments:
    """Accumulates a column's moments among the rows whose target is not wild, and the count and weight of the others.

    Parameters
    ----------
    name, target : str
        The column and the target, which may be the same.
    middle, limit : float
        A target is wild if it is more than `limit` from `middle`.
    """

    def __init__(self, name: str, target: str, middle: float, limit: float) -> None:
        self.name = name
        self.target = target
        self.middle = middle
        self.limit = limit
        self.moments = RunningMoments()
        self.wild = 0
        self.wild_weight = 0.0

    def add(self, batch: Batch, weight: np.ndarray) -> None:
        values = batch[self.name].numbers()
        targets = values if self.name == self.target else batch[self.target].numbers()
        is_wild = np.abs(targets - self.middle) > self.limit
        self.moments.add(values[~is_wild], weight[~is_wild])
        self.wild += int(is_wild.sum())
        self.wild_weight += float(weight[is_wild].sum())

    def merge(self, other: Self) -> None:
        self.moments.merge(other.moments)
        self.wild += other.wild
        self.wild_weight += other.wild_weight
