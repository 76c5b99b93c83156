"""A table's model in a model file.

The arrays are `coef` (scores × features), `intercept`, and `trace` (epoch, passes, seconds, objective and gap). The
JSON holds the fields of the dataclass below. Its `encoding` lists columns, interactions and surfaces in the order of
their features, and each kind's class in tabular/features/ says what features it makes. A row's scores are `coef @
features + intercept` plus any offset. They are in the target's own units, so the target's `centre` and `scale` are not
applied again.
"""

import os
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from talweg.errors import InputError
from talweg.glm.result import Progress, Result
from talweg.saving import container, serialiser
from talweg.tabular.features.encoding import Encoding
from talweg.tabular.features.target import Target
from talweg.tabular.model.fitted import FittedTable
from talweg.tabular.model.intervals import Errors
from talweg.tabular.model.term_fits import NO_TERM_FITS, TermFits
from talweg.tabular.model.training import Training

KIND = "table"
Model = TypeVar("Model", bound=FittedTable)


@dataclass(frozen=True)
class TableDescription:
    """The file's JSON."""

    encoding: Encoding
    target: Target
    #: Without its trace, which is one of the arrays.
    result: Result
    training: Training
    errors: Errors
    term_fits: TermFits = NO_TERM_FITS


def write_model(path: str | os.PathLike[str], model: FittedTable) -> None:
    """Write the model, unless `read_model` would refuse it."""
    description = TableDescription(
        encoding=model.encoding,
        target=model.target,
        result=replace(model.result, trace=()),
        training=model.training,
        errors=model.errors,
        term_fits=model.term_fits,
    )
    trace = np.array(model.result.trace, float).reshape(-1, len(Progress._fields))
    arrays = {"coef": model.coef, "intercept": model.intercept, "trace": trace}
    try:
        _check_arrays(description, arrays)
    except ValueError as error:
        raise InputError(f"the model cannot be saved: {error}") from None
    serialiser.save(path, KIND, description, arrays)


def read_model(file: container.ModelFile, model_class: type[Model]) -> Model:
    """The model in a file of this `KIND`, as an object of the given class."""
    description, arrays = serialiser.restore(TableDescription, file), file.arrays
    with container.damage_reported(file.name):
        _check_arrays(description, arrays)
        trace = tuple(Progress(int(epoch), *rest) for epoch, *rest in arrays["trace"].tolist())
    return model_class(
        encoding=description.encoding,
        target=description.target,
        coef=arrays["coef"],
        intercept=arrays["intercept"],
        result=replace(description.result, trace=trace),
        training=description.training,
        errors=description.errors,
        term_fits=description.term_fits,
    )


def _check_arrays(description: TableDescription, arrays: dict[str, np.ndarray]) -> None:
    encoding, errors, terms = description.encoding, description.errors, description.term_fits
    outputs, width = description.target.outputs, encoding.width
    _check_shape("coef", arrays["coef"], (outputs, width))
    _check_shape("intercept", arrays["intercept"], (outputs,))
    _check_shape("trace", arrays["trace"], (len(arrays["trace"]), len(Progress._fields)))
    covariances = [each for each in (errors.robust, errors.model) if each.size]
    if not (covariances or errors.omitted):
        raise ValueError("it has neither standard errors nor a reason for that")
    for covariance in covariances:
        _check_shape("its covariances", covariance, (width + 1, outputs, *([] if terms.additive else [outputs])))
    if terms.additive or terms.shares.size:
        _check_shape("its shares", terms.shares, (width,))
    if (terms.additive or terms.fits) and [len(fit.mean) for fit in terms.fits] != [outputs] * len(encoding.terms):
        raise ValueError("its terms and their statistics do not match")
    if not (np.isfinite(arrays["coef"]).all() and np.isfinite(arrays["intercept"]).all()):
        raise ValueError("its coefficients are not all finite")


def _check_shape(name: str, array: np.ndarray, shape: tuple[int, ...]) -> None:
    if array.shape != shape or array.dtype != np.float64:
        raise ValueError(f"{name} should be float64 of shape {shape}")
