"""Weights for the rows of each class."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from talweg.errors import InputError, Option
from talweg.glm.checks import check_weight


def class_weights(spec: Any, labels: Sequence[Any], codes: np.ndarray, weight: np.ndarray | None) -> np.ndarray | None:
    """Row weights times class weights: None, "balanced" for equal totals, or a mapping from labels."""
    if spec is None:
        return weight
    codes = codes.astype(np.intp)
    factors = class_factors(spec, labels, np.bincount(codes, weight, len(labels)))
    return factors[codes] if weight is None else factors[codes] * weight


def class_factors(spec: Any, labels: Sequence[Any], totals: np.ndarray) -> np.ndarray:
    """Each class's factor, given the total weight of its rows."""
    if isinstance(spec, Mapping):
        unknown = [label for label in spec if label not in list(labels)]
        # A fold may lack a rare class. If every class at hand is named, the extra label is no misspelling of one.
        if unknown and not all(label in spec for label in labels):
            raise InputError(
                Option("class_weight"), f" names {unknown[0]!r}, which is not one of the classes {list(labels)}"
            )
        factors = check_weight([spec.get(label, 1.0) for label in labels], len(labels), "class_weight")
    elif isinstance(spec, str) and spec == "balanced":
        factors = totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, math.inf)
    else:
        raise InputError(Option("class_weight"), f' must be "balanced" or a weight for each label, not {spec!r}')
    assert factors is not None
    return factors
