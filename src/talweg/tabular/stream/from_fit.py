"""A stream's model that predicts as a fit's does, ready to go on learning."""

from collections.abc import Mapping
from typing import Any

from talweg.errors import InputError, Option
from talweg.inputs import check_count
from talweg.tabular.features.curves import Curve
from talweg.tabular.features.dates import Dates
from talweg.tabular.features.description import TermDescription
from talweg.tabular.features.encoding import Column as FittedColumn
from talweg.tabular.features.hashed import Hashed
from talweg.tabular.features.spec import KEY_BITS
from talweg.tabular.features.terms import Categories, Numbers
from talweg.tabular.model.fitted import FittedTable
from talweg.tabular.stream.columns import CHECKED_CELLS, LOG, Column
from talweg.tabular.stream.model import StreamModel
from talweg.tabular.stream.options import StreamOptions
from talweg.tabular.stream.plan import Plan
from talweg.tabular.stream.start import FittedStart

#: The options that a fit does not settle, so that the first run of the stream may give them.
OPEN_OPTIONS = ("optimizer", "alpha", "l1_ratio", "class_weight", "hash_bits")


def stream_from_fit(fitted: FittedTable, given: Mapping[str, Any]) -> StreamModel:
    """Start a stream from a fitted model.

    Parameters
    ----------
    fitted : FittedTable
    given : mapping
        The options of the stream's first run. Only those in `OPEN_OPTIONS` are used.

    Returns
    -------
    StreamModel
        As if it had been saved by a stream with the fit's loss and columns.
    """
    target, training, encoding = fitted.target, fitted.training, fitted.encoding
    if training.class_weight and "class_weight" not in given:
        raise InputError(
            f"the model was fitted with the class weights {training.class_weight}, and would unlearn them. Give ",
            Option("class_weight"),
            " as LABEL=WEIGHT",
        )
    columns = {term.name: _column(term) for term in encoding.columns if term.reads}
    roles = {name: getattr(target.roles, name) for name in ("target", "weight", "exposure", "offset")}
    settled = {
        "loss": target.loss.name,
        **target.loss.parameters,
        **({} if training.sparse else roles),
        "date_format": next(
            (term.format for term in encoding.columns if isinstance(term, Dates) and term.format), None
        ),
    }
    keywords = {name: value for name, value in settled.items() if value is not None}
    options = StreamOptions.from_keywords(keywords | {name: given[name] for name in OPEN_OPTIONS if name in given})
    namespaces = [term for term in encoding.columns if isinstance(term, Hashed) and term.unit == "namespaces"]
    plan = Plan(
        roles=target.roles,
        ignored=tuple(name for name in training.columns if name not in {*columns, *target.roles.names}),
        categorical=tuple(name for name, each in columns.items() if each.holds == "categories"),
        text=tuple(name for name, each in columns.items() if each.holds == "words"),
        logs=tuple(name for name, each in columns.items() if each.transform != "none"),
        pairs=(
            *((each.left, each.right) for each in encoding.interactions),
            *(tuple(term.name.split(":")) for term in namespaces),
        ),
        date_format=options.columns.date_format,
        hash_bits=check_count(Option("hash_bits"), options.columns.hash_bits, 1, KEY_BITS),
        layout=training.layout,
        sparse=training.sparse,
        columns=training.columns,
        positional=training.positional,
        na=training.na,
        omits_missing=False,
        decodes_extensions=training.decodes_extensions,
        reading=training.reading,
    )
    assert options.loss
    if options.model.class_weight and not target.labels:
        raise InputError(Option("class_weight"), f" needs a loss for classes, but the loss is {target.loss.name}")
    model = StreamModel(plan, options.learner_config(options.loss, bool(plan.sparse)), dict(options.given), False)
    model.start = FittedStart(encoding, target, fitted.coef, fitted.intercept, training.rows)
    model.columns, model.rows_read = columns, training.rows
    model.labels.declare(map(str, target.labels), model.learner)
    model.learner.favour_slowest()
    return model


def _column(term: FittedColumn) -> Column:
    """A stream corrects a curve or a set of bins by a straight line."""
    if isinstance(term, Categories | Dates | Hashed):
        described = term.description
        assert isinstance(described, TermDescription)
        return Column(term.name, described.holds, cells=CHECKED_CELLS)
    is_logged = isinstance(term, Numbers | Curve) and term.transform != "none"
    return Column(term.name, "numbers", LOG if is_logged else "none")
