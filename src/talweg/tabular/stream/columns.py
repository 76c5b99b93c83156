"""A batch's cells as keyed entries. The first value in a column says what it holds."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from talweg.errors import InputError
from talweg.io.cells import MISSING, Cells, NotANumber
from talweg.io.sparse.entries import Entries, crossed
from talweg.io.sparse.keys import paired
from talweg.io.table import Batch
from talweg.tabular.features.dates import LEVELS, calendar, moment
from talweg.tabular.features.hashed import Hashing, text_keys, unordered
from talweg.tabular.features.profiles import DATE, PLACEHOLDER
from talweg.tabular.stream.plan import Plan, is_dressed
from talweg.wording import quoted

#: A column of categories is watched for so many cells, and refused once so many are numbers and they are the most.
WATCHED, SUSPECT = 1000, 10
#: Set in the key of a number, which must not share its moments with a hashed feature.
NAMED = np.uint32(2**31)


@dataclass(frozen=True)
class Column:
    name: str
    holds: Literal["numbers", "categories", "words", "dates"]
    #: Of the cells that were watched, and of those among them that look like numbers.
    cells: int = 0
    numbers: int = 0


def parts(plan: Plan, columns: dict[str, Column], batch: Batch, learning: bool) -> list[Entries]:
    """Entries that can spell their names, by column in alphabetical order. Learning adds to `columns`."""
    if batch.entries:
        return _of_sparse_text(plan, batch)
    unused, found = {*plan.roles.names, *plan.ignored}, dict[str, list[Entries]]()
    for name in sorted(set(batch.records.schema.names) - unused):
        cells, start = batch[name], 0
        if name not in columns:
            if not learning or (missing := cells.missing()).all():
                continue
            start = int(missing.argmin())
            columns[name] = _first_seen(plan, batch.between(start, start + 1)[name])
        if learning and columns[name].holds == "categories" and columns[name].cells < WATCHED:
            columns[name] = _watched(columns[name], batch.between(start, len(batch))[name])
        found[name] = _entries(plan, columns[name], batch, start)
    products = (
        _cut(crossed(found[a][0], found[b][0], unordered if a == b else paired), plan.hash_bits)
        for a, b in plan.pairs
        if a in found and b in found
    )
    return [*(each for entries in found.values() for each in entries), *products]


def _of_sparse_text(plan: Plan, batch: Batch) -> list[Entries]:
    entries, bits = batch.entries, plan.hash_bits
    assert entries is not None
    if plan.sparse == "vw":
        products = (Hashing(":".join(pair), "namespaces", bits).entries(batch) for pair in plan.pairs)
        return [_cut(entries, bits), *products]
    keys = indices = entries.keys
    if int(keys.max(initial=0)) >> bits:  # small indices are their own keys
        keys = np.where(keys >> bits, paired(keys, keys) >> (32 - bits), keys)
    return [replace(entries, keys=keys, spell=lambda places: list(map(str, indices[places].tolist())))]


def _first_seen(plan: Plan, cell: Cells) -> Column:
    name, text = cell.name, cell.text()[0].as_py()
    if name in plan.text:
        return Column(name, "words")
    if name in plan.categorical or cell.typed_as_categories:
        return Column(name, "categories", WATCHED)
    if moment(text, plan.date_format):
        return Column(name, "dates")
    try:
        cell.numbers()
    except NotANumber as fault:
        if DATE.match(text):
            raise InputError(
                f"{cell.place(0)}: {quoted(text)} looks like a date. Give its layout, such as --date-format %d/%m/%Y, "
                f"or else give --categorical {quoted(name)}"
            ) from None
        if name in plan.logs or is_dressed(text):
            raise _not_numbers(fault, name) from None
        return Column(name, "categories")
    return Column(name, "numbers")


def _not_numbers(fault: NotANumber, name: str) -> InputError:
    return InputError(f"{fault}. To read the column as categories, start again with --categorical {quoted(name)}")


def _watched(column: Column, cells: Cells) -> Column:
    """A line of units or a stray word at the top must not turn a column of numbers into categories."""
    positions, texts = cells.categories()
    telling = np.array([text not in MISSING and not PLACEHOLDER.fullmatch(text) for text in texts])[positions]
    places = np.flatnonzero(telling)[: WATCHED - column.cells]
    dressed = {k: is_dressed(texts[k]) for k in np.unique(positions[places]).tolist()}
    numbers = column.numbers + np.cumsum([dressed[k] for k in positions[places].tolist()], dtype=int)
    seen = column.cells + np.arange(1, len(places) + 1)
    if (wrong := (numbers >= SUSPECT) & (numbers > 0.75 * seen)).any():
        raise InputError(
            f"{cells.place(int(places[wrong.argmax()]))}: the column began with a word, so it is read as categories, "
            f"but it holds mostly numbers. Start again with --na for that word, with --skip, or with "
            f"--categorical {quoted(column.name)}"
        )
    return replace(column, cells=int(seen[-1]), numbers=int(numbers[-1])) if len(places) else column


def _entries(plan: Plan, column: Column, batch: Batch, start: int) -> list[Entries]:
    """The first part is what an interaction takes. Before row `start` the column was not yet known."""
    name, cells = column.name, batch[column.name]
    noted = np.arange(len(batch)) >= (len(batch) if plan.omits_missing else start)  # where a missing cell counts
    if column.holds == "numbers":
        try:
            values = cells.numbers()
        except NotANumber as fault:
            raise _not_numbers(fault, name) from None
        blank = _named(f"{name} is missing", np.isnan(values) & noted)
        if name not in plan.logs:
            return [_named(name, values), blank]
        if (wrong := values < 0).any():
            raise InputError(f"{cells.place(int(wrong.argmax()))}: --log needs zero or more, not {values[wrong][0]:g}")
        logs = np.log(np.where(values > 0, values, 1.0))
        return [_named(f"log({name})", logs), _named(f"{name} is zero", values == 0), blank]
    if column.holds == "dates":
        years, levels = calendar(cells, plan.date_format)
        levels[2, np.isnan(years) & ~noted] = -1
        names, codes = [f"{name} {level}" for level in LEVELS], levels.T.ravel()
        keys = (text_keys(names) | NAMED)[codes]
        found = Entries(
            3 * np.arange(len(batch) + 1), keys, np.ones(len(keys)), None, lambda at: [names[k] for k in codes[at]]
        )
        return [found.where(codes >= 0), _named(f"{name} year", years)]
    found = Hashing(name, column.holds, 32).entries(batch)
    found = _cut(replace(found, keys=paired(text_keys([name]), found.keys)), plan.hash_bits)
    if column.holds == "categories":
        return [found if noted.all() else found.where(noted | ~cells.missing())]
    rows = np.repeat(np.arange(len(batch), dtype=np.uint64), np.diff(found.ends))
    once = np.zeros(len(rows), bool)
    once[np.unique(rows << 32 | found.keys, return_index=True)[1]] = True
    return [found.where(once)]


def _named(name: str, values: np.ndarray) -> Entries:
    present = np.abs(values, dtype=float) > 0
    values = values[present].astype(float, copy=False)
    keys = np.full(len(values), text_keys([name])[0] | NAMED)
    return Entries(np.append(0, present.cumsum()), keys, values, None, lambda places: [name] * len(places))


def _cut(entries: Entries, bits: int) -> Entries:
    return replace(entries, keys=entries.keys >> np.uint32(32 - bits))
