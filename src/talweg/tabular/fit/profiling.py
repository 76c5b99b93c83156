"""Reading a table for a fit: once, or again if its later rows change what its earlier ones meant."""

import contextlib
from collections.abc import Iterator

from talweg.errors import InputError
from talweg.io.table import Table
from talweg.io.typed import DaskTable
from talweg.tabular.features.spec import FeatureSpec
from talweg.tabular.fit.backends import Backend
from talweg.tabular.fit.table_profile import TableProfile
from talweg.tabular.reading.problems import with_other_problems
from talweg.tabular.reading.speller import Speller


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
    for problem in speller.problems():
        column = profile.columns.get(problem.column or "")
        if not column or column.numeric or speller.evidence[column.name].holds == "dates":  # else it may be labels
            raise problem
    if is_misspelled:
        profile = backend.read(TableProfile(spec, frozenset(), speller))
    if misread := profile.misread():
        profile = backend.read(TableProfile(spec, misread, speller))
    profile.speller = speller
    return profile
