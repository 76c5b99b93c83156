"""What the user asked to be made of the columns, checked against the table before any row is read."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from talweg.errors import InputError
from talweg.inputs import check_count
from talweg.io.limits import MAX_BINS, MAX_CATEGORIES
from talweg.io.options import as_strings
from talweg.io.sparse.vowpal import namespace_hash
from talweg.io.table import Table
from talweg.tabular.features.hashed import Hashing
from talweg.tabular.features.holdout import Split
from talweg.tabular.features.target import Roles
from talweg.wording import listed, quoted

DEFAULT_BINS = 10


@dataclass(frozen=True)
class FeatureSpec:
    roles: Roles
    #: Those that make features, in the table's order.
    columns: tuple[str, ...] = ()
    #: Those that are not to be tried as numbers. The target may be among them.
    declared: frozenset[str] = frozenset()
    ignored: tuple[str, ...] = ()
    references: Mapping[str, str] = field(default_factory=dict)
    bins: Mapping[str, int] = field(default_factory=dict)
    logs: frozenset[str] = frozenset()
    pairs: tuple[tuple[str, str], ...] = ()
    #: What is known from the start to be hashed.
    hashings: tuple[Hashing, ...] = ()
    date_format: str | None = None
    max_categories: int = MAX_CATEGORIES
    hash_bits: int = 32
    split: Split | None = None


def requested(
    table: Table, target: str | None, interact: Any, hash_bits: int, max_categories: int, **columns: Any
) -> FeatureSpec:
    hash_bits = check_count("--hash-bits", hash_bits, 1, 32)
    max_categories = check_count("--max-categories", max_categories, 1, MAX_CATEGORIES)
    specs = [interact] if isinstance(interact, str) else list(interact or ())
    if table.sparse:
        table.find(str(target or "label"))
        if given := [option for option, value in columns.items() if value] + ["target"] * (
            target not in (None, "label")
        ):
            raise InputError(f"--{given[0].replace('_', '-')} is for tables, and {table.source} is {table.layout} text")
        return _for_sparse_text(table, specs, hash_bits)
    if target is None:
        raise InputError(
            f"{table.source} is not LIBSVM or Vowpal Wabbit text, so name the column to predict with --target. "
            f"Its columns are {listed(table.names, 20)}"
        )
    return _for_table(table, str(target), specs, hash_bits, max_categories, **columns)


def _for_sparse_text(table: Table, specs: list[Any], bits: int) -> FeatureSpec:
    if table.sparse == "libsvm":
        if specs:
            raise InputError(f"--interact needs columns or namespaces, and {table.source} is LIBSVM text")
        return FeatureSpec(Roles("label"), hashings=(Hashing("features", "indices", 32),))
    hashings = {frozenset[str](): Hashing("features", "features", bits)}
    for spec in specs:
        names = spec.split(":") if isinstance(spec, str) else as_strings(spec)
        if len(names) != 2 or None in map(namespace_hash, names):
            raise InputError(f"--interact takes two namespaces as A:B, not {quoted(spec)}")
        hashings.setdefault(frozenset(names), Hashing(":".join(names), "namespaces", bits))
    return FeatureSpec(Roles("label", "weight", None, "base"), hashings=tuple(hashings.values()))


def _for_table(
    table: Table,
    target: str,
    specs: list[Any],
    hash_bits: int,
    max_categories: int,
    *,
    weight: str | None,
    exposure: str | None,
    offset: str | None,
    ignore: Any,
    categorical: Any,
    text: Any,
    log: Any,
    bins: Any,
    reference: Any,
    date_format: str | None,
) -> FeatureSpec:
    if len(table.names) == 1 and table.match(target):
        raise InputError(f"{table.source} has no column left to predict {quoted(target)} from. ", *table.advice(""))
    others = [None if name is None else table.find(str(name)) for name in (weight, exposure, offset)]
    roles = Roles(table.find(target), *others)
    if roles.target in others:
        raise InputError(f"column {quoted(roles.target)} is the target, so it can have no other role")
    ignored = tuple(name for name in table.find_all(as_strings(ignore)) if name not in others)
    if roles.target in ignored:
        raise InputError(f"column {quoted(roles.target)} is the target, so it cannot be ignored")
    if not isinstance(reference, Mapping | None):
        raise InputError(f"reference must be a dict from column to category, not {reference!r}")
    references = {table.find(str(name)): str(level).strip() for name, level in (reference or {}).items()}
    categorical, text, log = (table.find_all(as_strings(names)) for names in (categorical, text, log))
    bins, pairs = _bins(table, bins), dict[frozenset[str], tuple[str, str]]()
    for pair in (_pair(table, spec) for spec in specs):
        pairs.setdefault(frozenset(pair), pair)
    unused = {*roles.names, *ignored}
    uses = {"reference": references, "text": text, "log": log, "bins": bins}
    for option, names in {**uses, "interact": set().union(*pairs)}.items():
        if stray := unused.intersection(names):
            raise InputError(f"--{option}: column {quoted(min(stray))} is not among the features")
    claimed = dict.fromkeys(set(categorical) - set(references), "categorical")
    for option, names in uses.items():
        for name in names:
            if claimed.setdefault(name, option) != option:
                raise InputError(f"column {quoted(name)} is given to both --{claimed[name]} and --{option}")
    return FeatureSpec(
        roles,
        tuple(name for name in table.names if name not in unused),
        frozenset({*categorical, *references, *text}),
        ignored,
        references,
        bins,
        frozenset(log),
        tuple(pairs.values()),
        tuple(Hashing(name, "words", hash_bits) for name in text),
        _checked_format(date_format),
        max_categories,
        hash_bits,
    )


def _bins(table: Table, specs: Any) -> dict[str, int]:
    """From a dict of counts, or from names that may end in `:N`."""
    if isinstance(specs, Mapping):
        return {table.find(str(name)): check_count("--bins", count, 2, MAX_BINS) for name, count in specs.items()}
    counts: dict[str, int] = {}
    for spec in (part for each in as_strings(specs) for part in ([each] if table.match(each) else each.split(","))):
        counted = None if table.match(spec) else re.fullmatch(r"(.*):(-?\d{1,9})", spec)
        counts |= {counted[1]: int(counted[2])} if counted else {spec: DEFAULT_BINS}
    return _bins(table, counts)


def _pair(table: Table, spec: Any) -> tuple[str, str]:
    """A name may have colons of its own, so cut at the one that leaves two columns."""
    if isinstance(spec, str):
        cuts: list[Any] = [(spec[:i], spec[i + 1 :]) for i, letter in enumerate(spec) if letter == ":"]
    else:
        cuts = [as_strings(spec)] if isinstance(spec, Iterable) else []
    if not cuts or len(cuts[0]) != 2:
        raise InputError(f"--interact takes two columns as A:B, not {quoted(spec)}")
    left, right = next((cut for cut in cuts if all(map(table.match, cut))), cuts[0])
    return table.find(left), table.find(right)


def _checked_format(layout: Any) -> str | None:
    if layout is not None:
        try:
            day = datetime(2001, 11, 23).astimezone()
            if datetime.strptime(day.strftime(layout), layout).date() != day.date():
                raise ValueError
        except (TypeError, ValueError, re.error):
            raise InputError(f"--date-format needs a day, a month and a year, as in %d/%m/%Y, not {layout!r}") from None
    return layout
