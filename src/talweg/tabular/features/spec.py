"""What the user asked to be made of the columns, checked against the table before any row is read."""

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime
from itertools import pairwise
from numbers import Real
from typing import Any

from talweg.errors import InputError, Option
from talweg.inputs import check_count
from talweg.io.limits import MAX_BINS, MAX_CATEGORIES
from talweg.io.options import as_strings
from talweg.io.sparse.vowpal import namespace_hash
from talweg.io.table import Table
from talweg.maths.losses.base import Loss
from talweg.maths.losses.registry import make_loss
from talweg.options import DEFAULT_BINS, ColumnOptions, ModelOptions
from talweg.tabular.features.hashed import Hashing
from talweg.tabular.features.holdout import Grouping, LaterPeriod, Split
from talweg.tabular.features.target import Roles, loss_shape
from talweg.wording import listed, quoted

#: The losses that a target gets when the user names none.
LOSS_FOR_CLASSES = "logistic"
LOSS_FOR_NUMBERS = "squared"
#: What `LOSS_FOR_CLASSES` stands for when the target holds proportions.
LOSS_FOR_PROPORTIONS = "binomial"
#: A feature's key is an unsigned integer of this many bits.
KEY_BITS = 32
#: The options about columns that mean something for LIBSVM and Vowpal Wabbit text, whose target is called "label".
SPARSE_OPTIONS = ("target", "interact", "max_categories", "hash_bits")
#: Enough of a table's columns for a message to show what they are called.
MAX_LISTED_COLUMNS = 20
EDGE = re.compile(r" *[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)? *")


@dataclass(frozen=True)
class FeatureSpec:
    """The options about columns, with every name matched to one of the table's."""

    roles: Roles
    #: The columns that make features, in the table's order.
    columns: tuple[str, ...] = ()
    #: The columns that are not to be tried as numbers. The target may be among them.
    declared: frozenset[str] = frozenset()
    ignored: tuple[str, ...] = ()
    references: Mapping[str, str] = field(default_factory=dict)
    #: A number of bins, or their edges.
    bins: Mapping[str, int | tuple[float, ...]] = field(default_factory=dict)
    logs: frozenset[str] = frozenset()
    #: The columns that interact.
    pairs: tuple[tuple[str, str], ...] = ()
    #: What is known from the start to be hashed.
    hashings: tuple[Hashing, ...] = ()
    date_format: str | None = None
    max_categories: int = MAX_CATEGORIES
    hash_bits: int = KEY_BITS
    #: Which rows are held out, if any.
    split: Split | None = None
    #: The column whose rows of one value stay together, if any.
    grouping: Grouping | None = None
    #: Whether the target is kept as numbers and not as it was written, for a loss that makes many passes over it.
    parses_target: bool = False

    @property
    def read(self) -> list[str]:
        """Every column that is read."""
        return [*self.roles.names, *self.columns, *([self.grouping.column] if self.grouping else [])]

    @property
    def words(self) -> list[str]:
        """The columns of free text."""
        return [hashing.name for hashing in self.hashings if hashing.unit == "words"]

    @property
    def parsed(self) -> list[str]:
        """Those that may hold numbers or dates."""
        period = [self.split.column] if isinstance(self.split, LaterPeriod) else []
        return [name for name in (*self.roles.names, *self.columns) if name not in self.declared] + period


def requested_loss(model: ModelOptions, columns: ColumnOptions) -> Loss | None:
    """The loss that the user chose, checked against its parameters and any exposure. None leaves it to the target."""
    parameters = loss_shape(model.loss, columns.exposure, **model.loss_parameters)
    return None if model.loss is None else make_loss(model.loss, **parameters)


def feature_spec(table: Table, options: ColumnOptions, shaped: Sequence[str] = ()) -> FeatureSpec:
    """Match the options about columns to a table.

    Parameters
    ----------
    table : Table
        Only its names and its format are used.
    options : ColumnOptions
    shaped : sequence of str
        Any columns that other options name as features.

    Returns
    -------
    FeatureSpec

    Raises
    ------
    InputError
        If an option names no column, contradicts another, or does not apply to the table's format.
    """
    hash_bits = check_count(Option("hash_bits"), options.hash_bits, 1, KEY_BITS)
    max_categories = check_count(Option("max_categories"), options.max_categories, 1, MAX_CATEGORIES)
    interactions: list[Any] = [options.interact] if isinstance(options.interact, str) else list(options.interact or ())
    if table.sparse:
        _check_sparse_options(table, options)
        return _for_sparse_text(table, interactions, hash_bits)

    roles = _roles(table, options)
    ignored = _ignored(table, options, roles)
    references = _references(table, options.reference)
    categorical = table.find_all(as_strings(options.categorical))
    text = table.find_all(as_strings(options.text))
    logs = table.find_all(as_strings(options.log))
    bins = _bins(table, options.bins)
    pairs = _pairs(table, interactions)
    not_features = {*roles.names, *ignored}
    treatments: dict[str, Collection[str]] = {"reference": references, "text": text, "log": logs, "bins": bins}
    check_are_features({**treatments, "interact": [name for pair in pairs for name in pair]}, not_features)
    check_no_overlap({"categorical": set(categorical) - set(references), **treatments})
    named = {
        *table.find_all(shaped),
        *categorical,
        *references,
        *text,
        *logs,
        *bins,
        *(name for pair in pairs for name in pair),
    }
    names = [*table.names, *(name for name in table.spare if name in named)]
    return FeatureSpec(
        roles=roles,
        columns=tuple(name for name in names if name not in not_features),
        declared=frozenset({*categorical, *references, *text}),
        ignored=ignored,
        references=references,
        bins=bins,
        logs=frozenset(logs),
        pairs=pairs,
        hashings=tuple(Hashing(name, "words", hash_bits) for name in text),
        date_format=checked_date_format(options.date_format),
        max_categories=max_categories,
        hash_bits=hash_bits,
    )


def _check_sparse_options(table: Table, options: ColumnOptions) -> None:
    table.find(str(options.target or "label"))
    given = [each.name for each in fields(options) if each.name not in SPARSE_OPTIONS and getattr(options, each.name)]
    if options.target not in (None, "label"):
        given.append("target")
    if given:
        raise InputError(Option(given[0]), f" is for tables, and {table.source} is {table.layout} text")


def _for_sparse_text(table: Table, interactions: list[Any], hash_bits: int) -> FeatureSpec:
    if table.sparse == "libsvm":
        if interactions:
            raise InputError(Option("interact"), f" needs columns or namespaces, and {table.source} is LIBSVM text")
        return FeatureSpec(Roles("label"), hashings=(Hashing("features", "indices", KEY_BITS),))
    crosses: dict[frozenset[str], Hashing] = {}  # A:B and B:A are one
    for interaction in interactions:
        names = interaction.split(":") if isinstance(interaction, str) else as_strings(interaction)
        if len(names) != 2 or None in map(namespace_hash, names):
            raise InputError(Option("interact"), f" takes two namespaces as A:B, not {quoted(interaction)}")
        crosses.setdefault(frozenset(names), Hashing(":".join(names), "namespaces", hash_bits))
    hashings = (Hashing("features", "features", hash_bits), *crosses.values())
    return FeatureSpec(Roles("label", weight="weight", offset="base"), hashings=hashings)


def _roles(table: Table, options: ColumnOptions) -> Roles:
    if options.target is None:
        raise InputError(
            f"{table.source} is not LIBSVM or Vowpal Wabbit text, so name the column to predict with ",
            Option("target"),
            f". Its columns are {listed(table.names, MAX_LISTED_COLUMNS)}",
        )
    target = str(options.target)
    if len(table.names) == 1 and table.match(target):
        raise InputError(f"{table.source} has no column left to predict {quoted(target)} from. ", *table.advice(""))

    def find(name: str | None) -> str | None:
        return None if name is None else table.find(str(name))

    weight, exposure, offset = find(options.weight), find(options.exposure), find(options.offset)
    roles = Roles(table.find(target), weight, exposure, offset)
    if roles.target in (weight, exposure, offset):
        raise InputError(f"column {quoted(roles.target)} is the target, so it can have no other role")
    return roles


def _ignored(table: Table, options: ColumnOptions, roles: Roles) -> tuple[str, ...]:
    """A weight, exposure or offset is no feature in any case, and keeps its role."""
    names = table.find_all(as_strings(options.ignore))
    if roles.target in names:
        raise InputError(f"column {quoted(roles.target)} is the target, so it cannot be ignored")
    return tuple(name for name in names if name not in roles.names)


def _references(table: Table, reference: Mapping[str, Any] | None) -> dict[str, str]:
    if not isinstance(reference, Mapping | None):
        raise InputError(Option("reference"), f" must be a dict from column to category, not {reference!r}")
    return {table.find(str(name)): str(level).strip() for name, level in (reference or {}).items()}


def check_are_features(columns_by_option: Mapping[str, Collection[str]], not_features: set[str]) -> None:
    for option, names in columns_by_option.items():
        if stray := not_features.intersection(names):
            raise InputError(Option(option), f": column {quoted(min(stray))} is not among the features")


def check_no_overlap(columns_by_option: Mapping[str, Collection[str]]) -> None:
    first_option: dict[str, str] = {}
    for option, names in columns_by_option.items():
        for name in names:
            if first_option.setdefault(name, option) != option:
                raise InputError(
                    f"column {quoted(name)} is given to both ", Option(first_option[name]), " and ", Option(option)
                )


def _bins(table: Table, bins: Any) -> dict[str, int | tuple[float, ...]]:
    """For each column its number of bins or their edges, from a dict of those or from names that may end in them."""
    given = bins if isinstance(bins, Mapping) else dict(_parse_bins(table, as_strings(bins)))
    return {table.find(str(name)): _count_or_edges(str(name), each) for name, each in given.items()}


def _count_or_edges(name: str, given: Any) -> int | tuple[float, ...]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        return check_count(Option("bins"), given, 2, MAX_BINS)
    edges = list(given)
    rising = all(isinstance(edge, Real) for edge in edges) and all(low < high for low, high in pairwise(edges))
    finite = tuple(float(edge) for edge in edges if math.isfinite(edge)) if rising else ()  # infinite ends are implied
    if not 0 < len(finite) < MAX_BINS:
        raise InputError(
            Option("bins"), f": the edges of column {quoted(name)} must be from 1 to {MAX_BINS - 1} rising numbers"
        )
    return finite


def _parse_bins(table: Table, texts: Iterable[str]) -> Iterable[tuple[str, int | list[float]]]:
    """One whole number after a name is a count, and any other numbers are edges.

    A comma or a colon that is part of a column's name divides nothing.
    """
    for text in texts:
        items = [text] if table.match(text) else text.split(",")
        while items:
            item = items.pop(0)
            name, colon, first = item.rpartition(":")
            if table.match(item) or not (colon and EDGE.fullmatch(first)):
                yield item, DEFAULT_BINS
                continue
            numbers = [first]
            while items and not table.match(items[0]) and (EDGE.fullmatch(items[0]) or items == [""]):
                numbers.append(items.pop(0))
            is_count = len(numbers) == 1 and re.fullmatch(r"-?\d{1,9}", first)
            yield name, int(first) if is_count else [float(each) for each in numbers if each]


def _pairs(table: Table, interactions: list[Any]) -> tuple[tuple[str, str], ...]:
    pairs: dict[frozenset[str], tuple[str, str]] = {}  # A:B and B:A are one
    for interaction in interactions:
        pair = _pair(table, interaction)
        pairs.setdefault(frozenset(pair), pair)
    return tuple(pairs.values())


def _pair(table: Table, interaction: Any) -> tuple[str, str]:
    """A name may have colons of its own, so cut at the one that leaves two columns."""
    cuts: list[tuple[str, ...]] = []
    if isinstance(interaction, str):
        cuts = [(interaction[:i], interaction[i + 1 :]) for i, letter in enumerate(interaction) if letter == ":"]
    elif isinstance(interaction, Iterable):
        cuts = [as_strings(interaction)]
    if not cuts or len(cuts[0]) != 2:
        raise InputError(Option("interact"), f" takes two columns as A:B, not {quoted(interaction)}")
    left, right = next((cut for cut in cuts if all(map(table.match, cut))), cuts[0])
    return table.find(left), table.find(right)


def checked_date_format(layout: Any) -> str | None:
    """A layout is complete if a day that is written in it reads back as the same day."""
    if layout is None:
        return None
    day = datetime(2001, 11, 23).astimezone()  # no part of it is a default of strptime
    try:
        if datetime.strptime(day.strftime(layout), layout).date() == day.date():
            return layout
    except (TypeError, ValueError, re.error):
        pass
    raise InputError(Option("date_format"), f" needs a day, a month and a year, as in %d/%m/%Y, not {layout!r}")
