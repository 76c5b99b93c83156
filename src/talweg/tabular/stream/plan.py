"""What is to be made of a stream's columns. It is settled at the first row, and kept in the model."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from talweg.errors import InputError
from talweg.io.cells import NotANumber, category_key
from talweg.io.options import as_strings
from talweg.io.table import Batch, Table
from talweg.maths.losses.registry import loss_names
from talweg.tabular.features.profiles import DATE, DRESSED_NUMBER
from talweg.tabular.features.spec import requested
from talweg.tabular.features.target import Roles
from talweg.wording import quoted

#: The options that are about columns, with their defaults.
COLUMN_OPTIONS: dict[str, Any] = {
    **dict.fromkeys(("target", "weight", "exposure", "offset", "date_format")),
    **dict.fromkeys(("ignore", "categorical", "text", "log", "interact"), ()),
    "hash_bits": 20,
}
#: So many rows at the top of a file show that its target has two values.
ENOUGH = 20


@dataclass(frozen=True)
class Plan:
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

    def __post_init__(self) -> None:
        if not (1 <= self.hash_bits <= 32 and all(len(pair) == 2 for pair in self.pairs)):
            raise ValueError("its hash bits or interactions are impossible")


def planned(table: Table, is_pipe: bool, options: dict[str, Any]) -> Plan:
    asked, known = {name: options.get(name, default) for name, default in COLUMN_OPTIONS.items()}, table
    if table.omits_missing and is_pipe:  # a key may come later than the first line
        given = (
            each
            for name, value in asked.items()
            if name in ("target", "ignore", "categorical", "text", "log", "interact")
            for each in as_strings(value)
        )
        later = {name for each in given if not table.match(each) for name in re.split("[,:]", each)}
        names = [*table.names, *sorted(name for name in later if not table.match(name))]
        known = Table(table.source, table.layout, names, replace(table.options, names=()))
    request = requested(known, max_categories=1, bins=(), reference=None, **asked)
    text = tuple(each.name for each in request.hashings if each.unit == "words")
    spaces = (tuple(each.name.split(":")) for each in request.hashings if each.unit == "namespaces")
    return Plan(
        request.roles,
        request.ignored,
        tuple(sorted(request.declared - set(text))),
        text,
        tuple(sorted(request.logs)),
        (*request.pairs, *spaces),
        request.date_format,
        asked["hash_bits"],
        table.layout,
        table.sparse,
        tuple(table.names),
        table.positional,
        table.options.na,
        table.omits_missing,
    )


def chosen_loss(plan: Plan, batch: Batch, is_pipe: bool, classes: Sequence[str]) -> tuple[str, str, bool]:
    """The loss for the first batch that has a target, why, and whether it is a guess that there are two classes.

    In a pipe the first value decides, so that it does not matter what came with it.
    """
    if classes:
        return "logistic", "because classes were given", False
    cells = batch[plan.roles.target]
    first = batch.where(~cells.missing()).between(0, 1)[plan.roles.target]
    if plan.roles.target in plan.categorical or cells.typed_as_categories:
        return "logistic", "because the target holds labels", False
    try:
        value = first.numbers()[0]
    except NotANumber as fault:
        if is_dressed(first.text()[0].as_py()):
            raise InputError(f"{fault}. If these are labels, give --loss logistic") from None
        return "logistic", "because the target holds labels", False
    if is_pipe:
        if value in (-1, 0, 1):
            return "logistic", f"because the first target is {value:g} (for amounts, give --loss squared)", True
    else:
        distinct = set(map(category_key, batch.where(~cells.missing())[cells.name].categories()[1]))
        if len(distinct) <= 2 and (distinct <= {"-1", "0", "1"} or (len(distinct) == 2 and len(batch) >= ENOUGH)):
            return "logistic", "because the target starts with two values at most", True
    return "squared", "because the target holds numbers (for classes, give --loss logistic)", False


def is_dressed(text: str) -> bool:
    """Whether it is a number with a unit, a separator or the like. Bounds such as >50K are labels."""
    return bool(DRESSED_NUMBER.fullmatch(text)) and not DATE.match(text) and text[0] not in "<>≤≥"


def check_loss(loss: str, options: dict[str, Any]) -> None:
    for option in ("classes", "class_weight"):
        if options.get(option) and loss not in loss_names(classifies=True):
            raise InputError(f"--{option.replace('_', '-')} needs a loss for classes, but the loss is {quoted(loss)}")
