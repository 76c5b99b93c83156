"""The options for learning from a table, declared once for Python and for the command.

A field's default is the default everywhere, and its `Flag` says how the command takes it. The groups only hold what
the user gave: each value is checked where it is used. Nothing heavy may be imported here, as `--help` loads it.
"""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Self, get_args, get_origin

from talweg.io.options import ReadOptions
from talweg.maths.losses.registry import LOSSES

if TYPE_CHECKING:
    from talweg.maths.losses.base import Loss
    from talweg.maths.methods.rule import Method

#: One column's name, or several.
Names = str | Iterable[str]
#: For a column in `bins` that has no count of its own: deciles.
DEFAULT_BINS = 10
#: What a row's weight may stand for. The coefficients are the same for all, and their standard errors are not.
WEIGHT_KINDS = ("counts", "precision", "survey")
MODELS = ("linear", "additive")


class Flag(NamedTuple):
    """How the command takes an option."""

    #: What stands for the value in the help.
    metavar: str | None
    #: `{default}` stands for the field's default, and `{losses}` for the names in the registry.
    help: str
    #: From the text to the value. A flag of type `bool` takes no text, and has a twin that starts with `--no-`.
    type: Callable[[str], Any] = str
    #: Whether it may be given again, which makes a list.
    repeats: bool = False
    choices: tuple[str, ...] | None = None


#: The values of alpha that ask for it to be chosen: by the lowest held-out loss, or by the one-standard-error rule.
ALPHA_RULES = ("auto", "1se")


def number_or_auto(text: str) -> float | str:
    """A rule for choosing alpha, or else a number."""
    return text if text in ALPHA_RULES else float(text)


def count_or_auto(text: str) -> int | str:
    """The word auto, or else a whole number."""
    return text if text == "auto" else int(text)


@dataclass(frozen=True)
class ModelOptions:
    """The objective: the loss, the penalty and the weights of classes."""

    loss: Annotated[
        "str | Loss | None", Flag("NAME", "{losses} (default: logistic for labels or two values, else squared)")
    ] = None
    #: By the names in the loss registry, which also supplies their flags. None stands for one that was not given.
    loss_parameters: Mapping[str, float | None] = field(default_factory=dict)
    alpha: Annotated[
        float | str,
        Flag(
            "A",
            "strength of the penalty: 0 for none, auto for the best on held-out rows, or 1se for the strongest within "
            "one standard error of the best (default: {default:g})",
            number_or_auto,
        ),
    ] = 1e-4
    l1_ratio: Annotated[float, Flag("R", "the penalty's share of L1, from 0 to 1 (default: {default:g})", float)] = 0.0
    class_weight: Annotated[
        str | Mapping[Any, float] | None, Flag("SPEC", "balanced, or LABEL=WEIGHT (repeatable)", repeats=True)
    ] = None


@dataclass(frozen=True)
class StreamModelOptions(ModelOptions):
    """The objective of a stream, which can neither search for alpha nor count its classes beforehand."""

    alpha: Annotated[float | str, Flag("A", "strength of the penalty (default: {default:g})", number_or_auto)] = 0.0
    class_weight: Annotated[
        str | Mapping[Any, float] | None, Flag("SPEC", "LABEL=WEIGHT (repeatable)", repeats=True)
    ] = None


@dataclass(frozen=True)
class ShapeOptions:
    """The kind of model, and the shapes that an additive one may have."""

    model: Annotated[
        str,
        Flag(None, "{default} (the default), or additive: curves, category effects and pairs", choices=MODELS),
    ] = "linear"
    pairs: Annotated[
        int | str, Flag("N", "the most pairs of columns to find, or 0 (default: as the data show)", count_or_auto)
    ] = "auto"
    increasing: Annotated[Names, Flag("COL,...", "the prediction never falls as these rise", repeats=True)] = ()
    decreasing: Annotated[Names, Flag("COL,...", "the prediction never rises as these rise", repeats=True)] = ()
    linear: Annotated[Names, Flag("COL,...", "keep these straight lines", repeats=True)] = ()


@dataclass(frozen=True)
class SolverOptions:
    """How a batch fit finds the optimum, and where it keeps the rows."""

    optimizer: Annotated[
        "str | Method", Flag("NAME", "{default} (the default), or a method such as newton, heavy-ball, saga or adam")
    ] = "auto"
    tol: Annotated[
        float | None, Flag("T", "the relative gap to reach (default: 1e-6, or 1e-4 for a non-smooth loss)", float)
    ] = None
    max_epochs: Annotated[int | None, Flag("N", "stop after this many epochs", int)] = None
    seed: Annotated[int, Flag("N", "for sampling and shuffling (default: {default})", int)] = 0
    memory: Annotated[
        str | int | None, Flag("SIZE", "keep rows on disk past this, such as 512MB (default: half of all)")
    ] = None
    cluster: Annotated[Any, Flag("ADDRESS", "a Dask scheduler whose workers read the files, or local")] = None
    n_jobs: Annotated[int | None, Flag("N", "the most threads to use (default: one for each core)", int)] = -1


@dataclass(frozen=True)
class OnlineOptions:
    """How a stream learns from its rows."""

    optimizer: Annotated[str, Flag("NAME", "{default} (the default, a mix), adagrad, adam, sgd or averaged-sgd")] = (
        "auto"
    )
    delay: Annotated[int, Flag("N", "learn from each row only once N more have been predicted", int)] = 0
    classes: Annotated[Sequence[str], Flag("A,B,...", "labels that are known beforehand")] = ()


@dataclass(frozen=True)
class ColumnOptions:
    """The role of each column, and the features that are made from it."""

    target: Annotated[str | None, Flag("COL", "the column to predict (LIBSVM and Vowpal Wabbit have their own)")] = None
    weight: Annotated[str | None, Flag("COL", "how much each row counts")] = None
    exposure: Annotated[str | None, Flag("COL", "what each row's mean is in proportion to (log-link losses)")] = None
    offset: Annotated[str | None, Flag("COL", "a known part of each row's score")] = None
    ignore: Annotated[Names, Flag("COL,...", "leave these out", repeats=True)] = ()
    categorical: Annotated[Names, Flag("COL,...", "read these as categories, even if numbers", repeats=True)] = ()
    text: Annotated[Names, Flag("COL,...", "read these as words and pairs of words", repeats=True)] = ()
    log: Annotated[Names, Flag("COL,...", "use their logarithms", repeats=True)] = ()
    bins: Annotated[
        Names | Mapping[str, int | Iterable[float]],
        Flag(
            "COL[:N],...",
            f"cut these at their quantiles (default: {DEFAULT_BINS} bins), or at edges as in age:18,25,65",
            repeats=True,
        ),
    ] = ()
    interact: Annotated[
        str | Iterable[str | tuple[str, str]],
        Flag("A:B", "add the joint effect of two columns or namespaces", repeats=True),
    ] = ()
    reference: Annotated[
        Mapping[str, Any] | None, Flag("COL=LEVEL", "the category to measure others against", repeats=True)
    ] = None
    date_format: Annotated[str | None, Flag("LAYOUT", "of dates, such as %d/%m/%Y (default: as the cells show)")] = None
    max_categories: Annotated[int, Flag("N", "hash a column that has more (default: {default})", int)] = 10_000
    hash_bits: Annotated[int, Flag("B", "hash to 2^B places, with B up to 32 (default: {default})", int)] = 20


@dataclass(frozen=True)
class ValidationOptions:
    """What is done to find out whether a fitted model can be trusted."""

    report: Annotated[
        str | os.PathLike[str] | None, Flag("FILE.html", "write a page that says whether to trust the model")
    ] = None
    holdout: Annotated[
        float | None, Flag("FRACTION", "fit without this share of the rows, and test on them", float)
    ] = None
    split_by: Annotated[
        str | None, Flag("COL", "keep the rows of each value on one side of a holdout or fold; it is no feature")
    ] = None
    holdout_from: Annotated[Any, Flag("VALUE", "hold out the rows from this number or date on, in that column")] = None
    holdout_value: Annotated[
        Any, Flag("VALUE", "hold out the rows that have this value in that column (repeatable)", repeats=True)
    ] = None
    errors: Annotated[
        str | None,
        Flag(
            None,
            "standard errors (default: model-based, if they are cheap or alpha is 0)",
            choices=("model", "robust", "none"),
        ),
    ] = None
    weight_kind: Annotated[
        str | None,
        Flag(None, "a row of weight w is w copies, the mean of w rows, or a sample of one in w", choices=WEIGHT_KINDS),
    ] = None
    threshold: Annotated[
        float | None, Flag("P", "of two classes, predict the second where its probability is above this", float)
    ] = None


#: The flags for the fields of `ReadOptions`, which holds their defaults.
READER_FLAGS = {
    "format": Flag("NAME", "csv, tsv, jsonl, parquet, xlsx, libsvm or vw (default: from name and content)"),
    "header": Flag(None, "whether the first row names the columns", bool),
    "names": Flag("A,B,...", "names for all the columns (default with no header: c1,c2,...)"),
    "sep": Flag("CHAR", "the separator, or space (default: whichever of tab ; , | fits)"),
    "quote": Flag("CHAR", "the quote character, or none (default: {default})"),
    "decimal": Flag("CHAR", "the decimal mark, . or , (default: as the cells show)"),
    "skip": Flag("N", "lines to pass over at the top (default: any above the table)", int),
    "na": Flag("TEXT", "another mark of a missing cell (repeatable)", repeats=True),
    "encoding": Flag("NAME", "such as cp1252 or utf-16 (default: {default})"),
    "sheet": Flag("NAME", "the sheet of a workbook (default: the only one with data)"),
}


@dataclass(frozen=True)
class FitOptions:
    """All the options of a batch fit, which `explain` and `compare` take too."""

    model: ModelOptions
    solver: SolverOptions
    columns: ColumnOptions
    validation: ValidationOptions
    reader: ReadOptions
    shapes: ShapeOptions = ShapeOptions()

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """Sort options into their groups.

        Parameters
        ----------
        keywords : mapping
            Any keyword arguments of `talweg.fit`. The others take their defaults.

        Returns
        -------
        FitOptions

        Raises
        ------
        TypeError
            If a keyword is in no group.
        """
        loss_parameters, rest = split_loss_parameters(keywords)
        model, rest = split_group(ModelOptions, rest)
        solver, rest = split_group(SolverOptions, rest)
        columns, rest = split_group(ColumnOptions, rest)
        validation, rest = split_group(ValidationOptions, rest)
        shapes, rest = split_group(ShapeOptions, rest)
        return cls(
            ModelOptions(loss_parameters=loss_parameters, **model),
            SolverOptions(**solver),
            ColumnOptions(**columns),
            ValidationOptions(**validation),
            ReadOptions.given(**rest),
            ShapeOptions(**shapes),
        )


def flags_of(group: type) -> dict[str, Flag]:
    """The flags of a group of options, by the names of its fields and in their order."""
    if group is ReadOptions:
        return READER_FLAGS
    return {each.name: get_args(each.type)[1] for each in fields(group) if get_origin(each.type) is Annotated}


def loss_flags() -> dict[str, Flag]:
    """The flags for the parameters of the registered losses, by the parameters' names."""
    return {
        entry.option: Flag(entry.option.upper(), f"for {name} loss: {entry.help}", float)
        for name, entry in LOSSES.items()
        if entry.option
    }


def split_group(group: type, keywords: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keywords that are options of this group, and the rest."""
    return _split(keywords, flags_of(group))


def split_loss_parameters(keywords: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keywords that are parameters of registered losses, and the rest."""
    return _split(keywords, loss_flags())


def _split(keywords: Mapping[str, Any], flags: Mapping[str, Flag]) -> tuple[dict[str, Any], dict[str, Any]]:
    own = {name: value for name, value in keywords.items() if name in flags}
    return own, {name: value for name, value in keywords.items() if name not in flags}
