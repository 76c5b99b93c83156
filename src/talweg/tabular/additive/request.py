"""What the user asked of an additive model, checked against the other options and then against the columns."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

from talweg.errors import InputError, Option
from talweg.glm.additive.limits import MAX_COLUMN_PAIRS, check_size
from talweg.inputs import check_count
from talweg.io.options import as_strings
from talweg.io.table import Table
from talweg.options import MODELS, FitOptions, ModelOptions, ShapeOptions
from talweg.tabular.features.spec import FeatureSpec, check_are_features, check_no_overlap
from talweg.wording import quoted

#: The options that name columns, and the direction that each gives them.
DIRECTIONS = {"increasing": 1, "decreasing": -1}


@dataclass(frozen=True)
class AdditiveRequest:
    #: The most pairs to find, or None to let the evidence decide.
    pairs: int | None
    #: For each column that is monotone, "increasing" or "decreasing".
    monotone: Mapping[str, str]
    linear: frozenset[str]
    #: The pairs of columns that are always in.
    named: tuple[tuple[str, str], ...]

    def check_classes(self, count: int) -> None:
        """Raise `InputError` if a target of so many classes cannot be fitted as asked."""
        check_size(classes=count)
        if count > 2 and self.monotone:
            option = Option(min(self.monotone.values()))
            raise InputError(option, f" needs a number or two classes to predict, and there are {count} classes")


def shaped_columns(shapes: ShapeOptions) -> list[str]:
    """The names that the options give a shape, as they were written."""
    return [name for option in (*DIRECTIONS, "linear") for name in as_strings(getattr(shapes, option))]


def check_model_options(options: FitOptions) -> None:
    """Raise `InputError`, before any row is read, for an option that the kind of model cannot honour."""
    shapes, model = options.shapes, options.model
    if shapes.model not in MODELS:
        raise InputError(Option("model"), f" must be {' or '.join(MODELS)}, not {shapes.model!r}")
    if shapes.pairs != "auto":
        check_count(Option("pairs"), shapes.pairs, 0, MAX_COLUMN_PAIRS)
    if shapes.model == "linear":
        given = [
            each.name for each in fields(shapes) if as_strings(getattr(shapes, each.name)) != as_strings(each.default)
        ]
        if given:
            raise InputError(Option(given[0]), " needs ", Option("model", "additive"))
        return
    for option, is_given, why in (
        ("alpha", model.alpha not in (ModelOptions.alpha, "auto"), "chooses each term's penalty from the data"),
        ("l1_ratio", model.l1_ratio != 0, "chooses each term's penalty from the data"),
        ("optimizer", options.solver.optimizer != "auto", "has its own solver"),
        ("reference", bool(options.columns.reference), "measures every category against the column's average"),
        ("errors", options.validation.errors == "robust", "has only model-based bands"),
    ):
        if is_given:
            raise InputError(f"the additive model {why}, so leave ", Option(option), " out")


def additive_request(table: Table, spec: FeatureSpec, shapes: ShapeOptions) -> AdditiveRequest:
    """Match the options to a table's columns.

    Parameters
    ----------
    table : Table
        Only its names and its format are used.
    spec : FeatureSpec
        The other options about columns.
    shapes : ShapeOptions

    Returns
    -------
    AdditiveRequest
    """
    if table.sparse:
        raise InputError(Option("model", "additive"), f" needs columns, and {table.source} is {table.layout} text")
    check_size(covariates=len(spec.columns), named_pairs=len(spec.pairs))
    columns = {option: table.find_all(as_strings(getattr(shapes, option))) for option in (*DIRECTIONS, "linear")}
    check_are_features(columns, set().union(*columns.values()).difference(spec.columns))
    for option, names in columns.items():
        for name in names:
            if name in spec.declared:
                raise InputError(Option(option), f" needs numbers, and column {quoted(name)} was declared not to be")
    check_no_overlap({option: columns[option] for option in DIRECTIONS})
    check_no_overlap({"linear": columns["linear"], "bins": spec.bins})
    text = {hashing.name for hashing in spec.hashings}
    for left, right in spec.pairs:
        if left == right:
            raise InputError(Option("interact"), f": {quoted(left)} has a curve already, and needs no pair with itself")
        if words := text & {left, right}:
            raise InputError(Option("interact"), f": an additive model cannot pair the text {quoted(min(words))}")
    return AdditiveRequest(
        pairs=None if shapes.pairs == "auto" else int(shapes.pairs),
        monotone={name: option for option in DIRECTIONS for name in columns[option]},
        linear=frozenset(columns["linear"]),
        named=spec.pairs,
    )
