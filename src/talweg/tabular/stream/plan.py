"""What is to be made of a stream's columns. It is settled at the first row, and kept in the model."""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

from talweg.errors import Message, Option
from talweg.io.cells import NotANumber, category_key
from talweg.io.options import as_strings
from talweg.io.table import Batch, Table
from talweg.options import ColumnOptions
from talweg.tabular.features.profiles import looks_like_number
from talweg.tabular.features.spec import KEY_BITS, LOSS_FOR_CLASSES, LOSS_FOR_NUMBERS, feature_spec
from talweg.tabular.features.target import Roles
from talweg.tabular.reading.speller import TableSpelling

#: So many rows at the top of a file show that its target has two values.
MIN_ROWS_FOR_TWO_VALUES = 20
#: The numbers that usually stand for two classes.
BINARY_CODES = (-1, 0, 1)


@dataclass(frozen=True)
class Plan:
    """The options about columns, matched to the first source of a stream."""

    roles: Roles
    ignored: tuple[str, ...]
    categorical: tuple[str, ...]
    text: tuple[str, ...]
    logs: tuple[str, ...]
    #: Of columns, or of namespaces.
    pairs: tuple[tuple[str, ...], ...]
    date_format: str | None
    hash_bits: int
    #: About the first source, as in `Training`.
    layout: str
    sparse: str | None
    columns: tuple[str, ...]
    positional: bool
    na: tuple[str, ...]
    #: Whether a row simply leaves out what it lacks, so that a missing cell is no feature.
    omits_missing: bool
    #: As in `ReadOptions`. The first release read a period in a file as its count, and its models still do.
    decodes_extensions: bool = False
    #: How its numbers and dates have been spelled so far.
    reading: TableSpelling = TableSpelling()  # noqa: RUF009 (it is frozen, and older pickles find it on the class)

    def __post_init__(self) -> None:
        if not (1 <= self.hash_bits <= KEY_BITS and all(len(pair) == 2 for pair in self.pairs)):
            raise ValueError("its hash bits or interactions are impossible")


class LossChoice(NamedTuple):
    """The loss for a stream whose user named none."""

    name: str
    why: Message
    #: Whether it rests on a guess that there are only two classes, which a third value would prove wrong.
    assumes_two_classes: bool = False


def make_plan(table: Table, is_pipe: bool, options: ColumnOptions) -> Plan:
    """Match the options about columns to a stream's first source.

    Parameters
    ----------
    table : Table
        The source's format and column names.
    is_pipe : bool
        Whether only its first line has been seen.
    options : ColumnOptions

    Returns
    -------
    Plan
    """
    spec = feature_spec(_with_later_keys(table, options) if table.omits_missing and is_pipe else table, options)
    text = tuple(each.name for each in spec.hashings if each.unit == "words")
    namespace_pairs = (tuple(each.name.split(":")) for each in spec.hashings if each.unit == "namespaces")
    return Plan(
        roles=spec.roles,
        ignored=spec.ignored,
        categorical=tuple(sorted(spec.declared - set(text))),
        text=text,
        logs=tuple(sorted(spec.logs)),
        pairs=(*spec.pairs, *namespace_pairs),
        date_format=spec.date_format,
        hash_bits=options.hash_bits,
        layout=table.layout,
        sparse=table.sparse,
        columns=tuple(table.names),
        positional=table.positional,
        na=table.options.na,
        omits_missing=table.omits_missing,
        decodes_extensions=table.options.decodes_extensions,
    )


def _with_later_keys(table: Table, options: ColumnOptions) -> Table:
    """The table with a column for each name that the options mention, since a key may come after the first line."""
    mentions = (options.target, options.ignore, options.categorical, options.text, options.log, options.interact)
    unmatched = (text for each in mentions for text in as_strings(each) if not table.match(text))
    later = {name for text in unmatched for name in re.split("[,:]", text) if not table.match(name)}
    return Table(table.source, table.layout, [*table.names, *sorted(later)], replace(table.options, names=()))


def choose_loss(plan: Plan, batch: Batch, is_pipe: bool) -> LossChoice:
    """The loss that suits the first batch that has a target.

    In a pipe the first value decides, so that it does not matter which rows came with it.
    """
    target = plan.roles.target
    labelled = batch.where(~batch[target].missing())
    first = labelled.between(0, 1)[target]
    holds_labels = LossChoice(LOSS_FOR_CLASSES, ("because the target holds labels",))
    if target in plan.categorical or batch[target].typed_as_categories:
        return holds_labels
    try:
        value = first.numbers()[0]
    except NotANumber as fault:
        if is_formatted_number(first.text()[0].as_py()):
            raise fault.suffixed(". If these are labels, give ", Option("loss", LOSS_FOR_CLASSES)) from None
        return holds_labels
    if is_pipe and value in BINARY_CODES:
        why = (f"because the first target is {value:g} (for amounts, give ", Option("loss", LOSS_FOR_NUMBERS), ")")
        return LossChoice(LOSS_FOR_CLASSES, why, assumes_two_classes=True)
    if not is_pipe and _looks_binary(labelled[target].categories()[1], len(batch)):
        why_binary = ("because the target starts with two values at most",)
        return LossChoice(LOSS_FOR_CLASSES, why_binary, assumes_two_classes=True)
    why = ("because the target holds numbers (for classes, give ", Option("loss", LOSS_FOR_CLASSES), ")")
    return LossChoice(LOSS_FOR_NUMBERS, why)


def _looks_binary(values: list[str], rows: int) -> bool:
    distinct = set(map(category_key, values))
    if len(distinct) == 2 and rows >= MIN_ROWS_FOR_TWO_VALUES:
        return True
    return len(distinct) <= 2 and distinct <= set(map(str, BINARY_CODES))


def is_formatted_number(text: str) -> bool:
    """Whether it is a number with a unit, a separator or the like. Bounds such as >50K are labels."""
    return looks_like_number(text) and text[0] not in "<>≤≥"
