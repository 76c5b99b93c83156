"""Reading a table for a fit: once, or again if its later rows change what its earlier ones meant."""

import contextlib
from collections.abc import Iterator

from talweg.errors import InputError
from talweg.io.notation.spelling import PLAIN
from talweg.io.table import Table
from talweg.io.typed import DaskTable
from talweg.tabular.features.spec import FeatureSpec
from talweg.tabular.fit.backends import Backend
from talweg.tabular.fit.table_profile import TableProfile
from talweg.tabular.reading.problems import with_other_problems
from talweg.tabular.reading.speller import Speller
from talweg.wording import quoted


def speller_for(table: Table, spec: FeatureSpec) -> Speller:
    """A speller of the columns that may hold numbers or dates."""
    names = [] if table.sparse else spec.parsed
    return Speller(table, dict.fromkeys(names, ""), spec.date_format, target=spec.roles.target)


@contextlib.contextmanager
def naming_all_problems(table: Table, spec: FeatureSpec) -> Iterator[None]:
    """An error about one line or cell of the table becomes one about them all."""
    try:
        yield
    except InputError as error:
        if isinstance(table, DaskTable):  # its partitions would all come to this process
            raise
        raise with_other_problems(error, table, spec.read, speller_for(table, spec), spec.roles.target) from None


def read_profile(table: Table, spec: FeatureSpec, backend: Backend) -> TableProfile:
    """Have a backend read the table, with each column spelled as all of its cells show.

    Parameters
    ----------
    table : Table
    spec : FeatureSpec
    backend : Backend
        It keeps the rows.

    Returns
    -------
    TableProfile

    Raises
    ------
    InputError
        If a column has two readings.
    """
    profile = backend.read(TableProfile(spec, frozenset(), speller_for(table, spec)))
    speller = profile.speller
    is_misspelled = speller.settle()
    _check_decided(speller, profile)
    if len(parts := table.by_separator()) > 1:
        for part in parts:
            _check_spelled_alike(part, profile)
    if is_misspelled:
        profile = backend.read(TableProfile(spec, frozenset(), speller))
    if misread := profile.misread():
        profile = backend.read(TableProfile(spec, misread, speller))
    profile.speller = speller
    return profile


def _is_parsed(name: str, profile: TableProfile) -> bool:
    """Whether a column is read as numbers or dates. Any other may be labels, whatever they look like."""
    column = profile.columns.get(name)
    return not column or column.numeric or profile.speller.evidence[name].holds == "dates"


def _check_decided(speller: Speller, profile: TableProfile) -> None:
    for problem in speller.problems():
        if _is_parsed(problem.column or "", profile):
            raise problem


def _check_spelled_alike(part: Table, profile: TableProfile) -> None:
    """A file with another separator says nothing of these, so by themselves they must be read as the whole was."""
    whole = profile.speller.spellings
    names = [name for name, each in whole.items() if (each.decimal or each.order) and _is_parsed(name, profile)]
    if not (part.sep and names):
        return
    own = speller_for(part, profile.spec)
    for _ in own.batches(part, profile.spec.read):
        if all(own.evidence[name].proofs for name in names):
            break
    own.settle()
    _check_decided(own, profile)
    for name in names:
        doubt, spelling = own.evidence[name].doubt, own.spellings.get(name, PLAIN)
        if doubt and (spelling.decimal, spelling.order) != (whole[name].decimal, whole[name].order):
            raise InputError(
                f"{doubt.source}, row {doubt.row:,}, column {quoted(name)}: {quoted(doubt.text)} is not spelled as "
                "the column is in the other files. Save them all in one way, or give them to a stream",
                source=doubt.source,
                line=doubt.row,
                column=name,
            )
