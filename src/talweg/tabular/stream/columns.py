"""A batch's cells as keyed entries. The first value in a column says what it holds."""

from dataclasses import dataclass, replace
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from talweg.errors import InputError, Option
from talweg.io.arrays import to_numpy
from talweg.io.cells import MISSING, Cells, NotANumber
from talweg.io.notation.labels import band
from talweg.io.sparse.entries import Entries, crossed
from talweg.io.sparse.keys import paired
from talweg.io.sparse.vowpal import namespace_hash
from talweg.io.table import Batch
from talweg.tabular.features.dates import LEVELS, calendar_parts, parse_date
from talweg.tabular.features.description import TermDescription, Transform, transformed
from talweg.tabular.features.hashed import Hashing, text_keys, unordered
from talweg.tabular.features.profiles import DATE, PLACEHOLDER
from talweg.tabular.features.spec import KEY_BITS
from talweg.tabular.stream.plan import Plan, is_formatted_number
from talweg.wording import category_label, quoted

#: A column of categories is checked for this many cells, in case it is really numbers under a stray word.
CHECKED_CELLS = 1000
#: It is taken for such once this many of them are numbers, and are more than this share. Codes may be partly digits.
MIN_NUMBERS = 10
MAX_NUMBER_SHARE = 0.75
#: Set in the key of a number, which must not share its moments with a hashed feature.
NAMED = np.uint32(1 << (KEY_BITS - 1))
#: What the option `log` means on a stream.
LOG: Transform = "log_or_zero"
#: Products that are formed together, give or take a row's. Each takes some 100 bytes on the way.
PRODUCTS_AT_ONCE = 2**21
#: One pair makes no more than this of one row, which cannot be cut.
MAX_PRODUCTS_IN_ROW = 25_000_000


@dataclass(frozen=True)
class Column(TermDescription):
    """What a stream has found out about one column."""

    #: The cells that have been checked, and those among them that look like numbers.
    cells: int = 0
    numbers: int = 0


def with_transforms(plan: Plan, columns: dict[str, Column]) -> dict[str, Column]:
    """The columns of a stored model. The first release had a column's transform only in its plan."""
    lacking = [name for name in plan.logs if columns.get(name) == Column(name, "numbers")]
    return columns | {name: Column(name, "numbers", LOG) for name in lacking}


def parts(plan: Plan, columns: dict[str, Column], batch: Batch, learning: bool) -> list[Entries]:
    """The features of a batch.

    Parameters
    ----------
    plan : Plan
    columns : dict
        The columns that are known so far, by name.
    batch : Batch
    learning : bool
        Whether to update `columns`. Otherwise a column that is not known makes no feature.

    Returns
    -------
    list of Entries
        By column in alphabetical order, and then the interactions. Each can spell its features' names.
    """
    if batch.entries:
        return _sparse_text_entries(plan, batch)
    not_features = {*plan.roles.names, *plan.ignored}
    by_column: dict[str, list[Entries]] = {}
    for name in sorted(set(batch.records.schema.names) - not_features):
        start = 0
        if name not in columns:
            if not learning:
                continue
            missing = batch[name].missing()
            if missing.all():
                continue
            start = int(missing.argmin())
            columns[name] = _infer_column(plan, batch.between(start, start + 1)[name])
        if learning and columns[name].holds == "categories" and columns[name].cells < CHECKED_CELLS:
            columns[name] = _check_categories(columns[name], batch.between(start, len(batch))[name])
        by_column[name] = _column_entries(plan, columns[name], batch, start)
    found = [each for entries in by_column.values() for each in entries]
    for left, right in plan.pairs:
        if left in by_column and right in by_column:
            _check_products(batch, np.diff(by_column[left][0].ends) * np.diff(by_column[right][0].ends))
            product = crossed(by_column[left][0], by_column[right][0], unordered if left == right else paired)
            found.append(_with_key_bits(product, plan.hash_bits))
    return found


def _sparse_text_entries(plan: Plan, batch: Batch) -> list[Entries]:
    entries, bits = batch.entries, plan.hash_bits
    assert entries is not None
    if plan.sparse == "vw":
        may_be_too_long = plan.pairs and np.diff(entries.ends).max(initial=0) ** 2 > MAX_PRODUCTS_IN_ROW
        for left, right in plan.pairs if may_be_too_long else ():
            _check_products(batch, _most_entries(batch, left) * _most_entries(batch, right))
        products = (Hashing(":".join(pair), "namespaces", bits).entries(batch) for pair in plan.pairs)
        return [_with_key_bits(entries, bits), *products]
    keys = indices = entries.keys
    if int(keys.max(initial=0)) >> bits:  # an index that fits in the bits is its own key, and any other is hashed
        keys = np.where(keys >> bits, paired(keys, keys) >> (KEY_BITS - bits), keys)
    return [replace(entries, keys=keys, spell=lambda places: list(map(str, indices[places].tolist())))]


def portions(plan: Plan, batch: Batch) -> list[Batch]:
    """The batch in pieces whose products fit in memory."""
    if not (plan.pairs and (plan.sparse or plan.text)):
        return [batch]
    sizes = {name: _most_entries(batch, name, name in plan.text) for name in set(chain(*plan.pairs))}
    before = np.append(0, np.sum([sizes[left] * sizes[right] for left, right in plan.pairs], axis=0).cumsum()[:-1])
    cuts = [0, *(np.flatnonzero(np.diff(before // PRODUCTS_AT_ONCE)) + 1).tolist(), len(batch)]
    return [batch.between(start, stop) for start, stop in pairwise(cuts)]


def _most_entries(batch: Batch, name: str, holds_words: bool = False) -> np.ndarray:
    """For each row, the features in a namespace, or a bound on those of a column."""
    if batch.entries and batch.entries.spaces is not None:
        return np.diff(batch.entries.ends_where(batch.entries.spaces == namespace_hash(name)))
    if holds_words and name in batch and not pa.types.is_nested(batch[name].array.type):
        # A word and the blank after it take two bytes at least, and make two features at most.
        return to_numpy(pc.binary_length(batch[name].verbatim())).astype(np.int64) + 1
    return np.ones(len(batch), np.int64)


def _check_products(batch: Batch, counts: np.ndarray) -> None:
    row = int(counts.argmax())
    if counts[row] > MAX_PRODUCTS_IN_ROW:
        raise InputError(
            f"{batch.source}, {'line' if batch.entries else 'row'} {batch.rows[row]:,}: ",
            Option("interact"),
            f" makes {counts[row]:,} products of this row, and the limit is {MAX_PRODUCTS_IN_ROW:,}",
            source=batch.source,
            line=int(batch.rows[row]),
        )


def _infer_column(plan: Plan, cell: Cells) -> Column:
    """What a column holds, from its first cell that is not missing."""
    name, text = cell.name, cell.text()[0].as_py()
    if name in plan.text:
        return Column(name, "words")
    if name in plan.categorical or cell.typed_as_categories:
        return Column(name, "categories", cells=CHECKED_CELLS)
    if parse_date(text, plan.date_format, cell.spelling.order):
        return Column(name, "dates")
    try:
        cell.numbers()
    except NotANumber as fault:
        if DATE.match(text):
            raise cell.error(
                0,
                f"{quoted(text)} looks like a date. Give its layout, such as ",
                Option("date_format", "%d/%m/%Y"),
                ", or else give ",
                Option("categorical", name),
            ) from None
        if name in plan.logs or (is_formatted_number(text) and not band(text)):
            raise _not_numbers(fault, name) from None
        return Column(name, "categories")
    return Column(name, "numbers", LOG if name in plan.logs else "none")


def _not_numbers(fault: NotANumber, name: str) -> InputError:
    return fault.suffixed(". To read the column as categories, start again with ", Option("categorical", name))


def _check_categories(column: Column, cells: Cells) -> Column:
    """A line of units or a stray word at the top must not turn a column of numbers into categories."""
    positions, texts = cells.categories()
    is_value = np.array([text not in MISSING and not PLACEHOLDER.fullmatch(text) for text in texts])[positions]
    rows = np.flatnonzero(is_value)[: CHECKED_CELLS - column.cells]
    if not len(rows):
        return column
    is_number = {k: is_formatted_number(texts[k]) for k in np.unique(positions[rows]).tolist()}
    # Counts are kept for each row, so that the verdict does not depend on where the batches are cut.
    numbers = column.numbers + np.cumsum([is_number[k] for k in positions[rows].tolist()], dtype=int)
    checked = column.cells + np.arange(1, len(rows) + 1)
    mostly_numbers = (numbers >= MIN_NUMBERS) & (numbers > MAX_NUMBER_SHARE * checked)
    if mostly_numbers.any():
        raise InputError(
            f"{cells.place(int(rows[mostly_numbers.argmax()]))}: the column began with a word, so it is read as "
            "categories, but it holds mostly numbers. Start again with ",
            Option("na"),
            " for that word, with ",
            Option("skip"),
            ", or with ",
            Option("categorical", column.name),
        )
    return replace(column, cells=int(checked[-1]), numbers=int(numbers[-1]))


def _column_entries(plan: Plan, column: Column, batch: Batch, start: int) -> list[Entries]:
    """The first part is what an interaction takes. Before row `start` the column was not yet known."""
    missing_counts = np.arange(len(batch)) >= (len(batch) if plan.omits_missing else start)
    if column.holds == "numbers":
        return _number_entries(batch[column.name], column, missing_counts)
    if column.holds == "dates":
        return _date_entries(batch[column.name], column, plan.date_format, missing_counts)
    hashed = Hashing(column.name, column.holds, KEY_BITS).entries(batch)
    hashed = _with_key_bits(replace(hashed, keys=paired(text_keys([column.name]), hashed.keys)), plan.hash_bits)
    if column.holds == "words":
        return [_once_per_row(hashed)]
    return [hashed if missing_counts.all() else hashed.where(missing_counts | ~batch[column.name].missing())]


def _number_entries(cells: Cells, term: TermDescription, missing_counts: np.ndarray) -> list[Entries]:
    """The transformed number, and indicators. `missing_counts` marks the rows where a blank is a feature."""
    try:
        values = transformed(cells, term.transform)
    except NotANumber as fault:
        raise _not_numbers(fault, term.name) from None
    indicators = term.indicators(values if term.transform == "none" else cells.numbers())
    is_missing = np.isnan(values) & missing_counts
    features = {term.number_label: values, **indicators, category_label(term.name, ""): is_missing}
    return [_named_feature(name, each) for name, each in features.items()]


def _date_entries(
    cells: Cells, term: TermDescription, date_format: str | None, missing_counts: np.ndarray
) -> list[Entries]:
    """Indicators of the calendar, and the year as a number."""
    years, levels = calendar_parts(cells, date_format)  # a few levels for each row, with −1 for none
    levels[-1, np.isnan(years) & ~missing_counts] = -1  # the last of them marks a missing date
    names = list(map(term.part_label, LEVELS))
    codes = levels.T.ravel()
    keys = (text_keys(names) | NAMED)[codes]
    ends = len(levels) * np.arange(len(years) + 1)
    indicators = Entries(ends, keys, np.ones(len(keys)), None, lambda places: [names[k] for k in codes[places]])
    return [indicators.where(codes >= 0), _named_feature(term.number_label, years)]


def _once_per_row(entries: Entries) -> Entries:
    """With only the first entry of each key in each row."""
    rows = np.repeat(np.arange(len(entries.ends) - 1, dtype=np.uint64), np.diff(entries.ends))
    is_first = np.zeros(len(rows), bool)
    is_first[np.unique(rows << KEY_BITS | entries.keys, return_index=True)[1]] = True
    return entries.where(is_first)


def _named_feature(name: str, values: np.ndarray) -> Entries:
    """One feature, which has no entry where it is zero or NaN."""
    present = np.abs(values, dtype=float) > 0
    if present.all():
        ends = np.arange(len(values) + 1)
    else:
        ends = np.append(0, present.cumsum()) if present.any() else np.zeros(len(values) + 1, np.int64)
        values = values[present]
    keys = np.full(len(values), text_keys([name])[0] | NAMED)
    return Entries(ends, keys, values.astype(float, copy=False), None, lambda places: [name] * len(places))


def _with_key_bits(entries: Entries, bits: int) -> Entries:
    """With only the top bits of each key."""
    return replace(entries, keys=entries.keys >> np.uint32(KEY_BITS - bits))
