"""Deciding what each column and the target are, from the table's profile and a few more passes over its batches."""

from collections.abc import Iterator
from functools import partial
from typing import Self

import numpy as np

from talweg.errors import InputError, Message, Option
from talweg.glm.checks import check_finite_intercept
from talweg.io.cells import MISSING, category_key
from talweg.io.limits import MAX_CLASSES
from talweg.io.table import Batch
from talweg.maths.losses.base import Loss
from talweg.maths.losses.registry import make_loss
from talweg.tabular.features.bins import Bins, decimal_numbers
from talweg.tabular.features.dates import DateProfile, parse_date
from talweg.tabular.features.description import Transform, transformed
from talweg.tabular.features.encoding import Column, Encoding
from talweg.tabular.features.hashed import Hashing, Vocabulary
from talweg.tabular.features.interactions import Products
from talweg.tabular.features.profiles import DATE, ColumnProfile, Gather, Levels, RunningMoments
from talweg.tabular.features.quantiles import quantiles
from talweg.tabular.features.spec import LOSS_FOR_CLASSES, LOSS_FOR_NUMBERS, LOSS_FOR_PROPORTIONS
from talweg.tabular.features.target import Target, typed_labels
from talweg.tabular.features.terms import Categories, Numbers
from talweg.tabular.fit.table_profile import TableProfile
from talweg.tabular.fit.units import TargetUnits, tame_moments, target_units
from talweg.wording import listed, quoted


class EncodingBuilder:
    """Learns a table's target and the encoding of its features.

    Parameters
    ----------
    profile : TableProfile
        What reading the table found out.
    gather : callable
        Makes one more pass over the rows, for a list of accumulators.
    source : str
        What messages call the rows.
    """

    def __init__(self, profile: TableProfile, gather: Gather, source: str) -> None:
        self.profile = profile
        self.spec = profile.spec
        self.gather = gather
        self.source = source
        #: What the user may not have meant.
        self.remarks: list[str] = profile.speller.remarks()
        #: The weight of each class's rows.
        self.class_totals: np.ndarray = np.empty(0)
        self.units = TargetUnits()

    def target(self, loss: Loss | None, l1_ratio: float, weighs_classes: bool) -> tuple[Target, str]:
        """Learn the target.

        Parameters
        ----------
        loss : Loss or None
            The user's, or None for the one that suits the target.
        l1_ratio : float
            The penalty's share of L1.
        weighs_classes : bool
            Whether the user gave class weights, and so takes the target for classes.

        Returns
        -------
        target : Target
        why : str
            Why it has its loss, as a clause.
        """
        name = self.spec.roles.target
        column, levels = self.profile.columns[name], Levels(name, MAX_CLASSES)
        if column.numeric:
            if total := self.profile.last_row.total:
                raise total
        else:
            self.gather([levels])
            levels.check_not_mostly_numbers(column)
        may_be_proportions = loss == make_loss(LOSS_FOR_CLASSES) and not weighs_classes
        loss, why = _default_loss(column) if loss is None else (loss, "as asked")
        if loss.classifies and column.numeric:
            self.gather([levels])
            if may_be_proportions and self._holds_proportions(column, levels):
                loss = make_loss(LOSS_FOR_PROPORTIONS)
                why = f"the {LOSS_FOR_CLASSES} loss of proportions (for classes, name the target as categorical)"
        place = f"{self.source}, column {quoted(name)}"
        if not loss.classifies:
            return self._numeric_target(loss, column, place, l1_ratio), why
        return self._class_target(loss, levels, place), why

    def _holds_proportions(self, column: ColumnProfile, levels: Levels) -> bool:
        """Fractions with trials are proportions. With none they are classes if each recurs, as a draw's ½ does."""
        if column.whole or column.low < 0 or column.high > 1:
            return False
        has_trials = self.spec.roles.weight is not None and self.profile.weight != self.profile.rows
        if has_trials or levels.too_many or (len(levels.cells) > 2 and min(levels.cells.values()) == 1):
            return True
        self.remarks.append(
            "The target's fractions were fitted as classes. "
            f"If they are proportions, choose the {LOSS_FOR_PROPORTIONS} loss."
        )
        return False

    def _numeric_target(self, loss: Loss, column: ColumnProfile, place: str, l1_ratio: float) -> Target:
        if not column.numeric:
            raise InputError(f"{loss.name} loss needs numbers. ", *_why_not_numbers(column, place))
        try:
            check_finite_intercept(loss, column.low, column.high)
        except InputError as error:
            raise error.prefixed(f"{place}: ") from None
        self.units = target_units(loss, self.profile, self.gather, l1_ratio)
        return Target(self.spec.roles, loss, centre=self.units.centre, scale=self.units.scale)

    def _class_target(self, loss: Loss, levels: Levels, place: str) -> Target:
        labels = list(levels.weights)
        if len(labels) == 1:
            raise InputError(f"{place}: every row is {quoted(labels[0])}, and it takes two classes to fit")
        if levels.too_many:
            raise InputError(
                f"{place}: at least {len(labels):,} classes, and the limit is {MAX_CLASSES:,}. Check ",
                Option("target"),
                f", and for amounts use a loss such as {LOSS_FOR_NUMBERS}",
            )
        target = Target(self.spec.roles, loss, typed_labels(labels, self.profile.boolean_target))
        if target.loss.outputs not in (1, target.outputs):
            raise InputError(f"{place}: the loss is for {target.loss.outputs} classes, and there are {len(labels)}")
        if target.outputs > 1 and self.profile.any_offset:
            raise InputError(f"{place}: an offset or base needs two classes, and there are {len(target.labels)}")
        codes = np.array([target.code(label) for label in labels])
        self.class_totals = np.bincount(codes, list(levels.weights.values()))
        self.remarks += levels.remarks()
        sizes = levels.weights if self.spec.roles.has_counts else levels.cells
        if singletons := [level for level, size in sizes.items() if size == 1]:
            self.remarks.append(f"These classes have only one row: {listed(singletons)}.")
        return target

    def encoding(self, penalised: bool) -> Encoding:
        """The terms of all the columns and their interactions.

        Unless the fit is `penalised`, every set of indicators has a reference level, or the optimum is not unique.
        """
        columns = self._column_terms(penalised)
        by_name = {term.name: term for term in columns}
        if empty := {name for pair in self.spec.pairs for name in pair} - by_name.keys():
            raise InputError(Option("interact"), f": column {quoted(min(empty))} has no values")
        products = [Products(by_name[left], by_name[right]) for left, right in self.spec.pairs]
        self.gather(products)
        return Encoding(tuple(columns), tuple(each.term() for each in products))

    def _column_terms(self, penalised: bool) -> list[Column]:
        """In the table's order, but with the hashed ones last."""
        spec = self.spec
        hashed = {hashing.name for hashing in spec.hashings}
        columns = [self.profile.columns[name] for name in spec.columns if name not in hashed]
        not_numeric = [column for column in columns if not column.numeric]
        levels = {each.name: Levels(each.name, spec.max_categories) for each in not_numeric}
        dates = {each.name: DateProfile(each.name, spec.date_format) for each in not_numeric if not each.declared}
        self.gather([*levels.values(), *dates.values()])
        tame = tame_moments(self.units, self.profile, self.gather)
        terms: list[Column] = []
        too_many_levels = []
        for column in columns:
            name = column.name
            if column.numeric:
                terms += self._numeric_terms(column, tame.get(name, column.moments), penalised)
            elif self._holds_dates(column, levels[name], dates.get(name)):
                terms.append(dates[name].term(self.profile.weight, penalised))
            elif levels[name].too_many and name not in spec.references:
                too_many_levels.append(Vocabulary(Hashing(name, "categories", spec.hash_bits)))
            else:
                terms.append(_categories(levels[name], spec.references.get(name), penalised))
        self.gather(too_many_levels)
        for vocabulary in (*self.profile.vocabularies, *too_many_levels):
            term = vocabulary.term()
            if term.unit == "namespaces" and not term.width:
                raise InputError(
                    Option("interact"), f": no row of {self.source} has features in both of {quoted(term.name)}"
                )
            terms.append(term)
        return terms

    def _numeric_terms(self, column: ColumnProfile, moments: RunningMoments, penalised: bool) -> Iterator[Column]:
        """The term for a column of numbers. An empty column has none."""
        name = column.name
        self.remarks += column.remarks()
        if not column.present:
            return
        if name in self.spec.bins:
            edges = self.spec.bins[name]
            if isinstance(edges, int):
                cuts = quantiles(self.gather, partial(decimal_numbers, name), edges)
                edges = tuple(cuts[cuts < column.high].tolist())
            yield Bins(name, edges, bool(column.missing), not penalised, as_written=True)
            return
        transform: Transform = "none"
        if name in self.spec.logs:
            transform = "log" if column.low > 0 else "log1p"
            if transform == "log1p" and not column.whole:
                self.remarks.append(
                    f"Column {quoted(name)} has zeros, so it became log(1 + x), which depends on its unit."
                )
            logarithms = TransformedMoments(name, transform)
            self.gather([logarithms])
            moments = logarithms.moments
        yield Numbers(name, moments.mean, moments.scale(self.profile.weight), column.missing, transform)

    def _holds_dates(self, column: ColumnProfile, levels: Levels, dates: DateProfile | None) -> bool:
        """Whether a column that is not numbers is dates. One that only nearly is either raises `InputError`."""
        name, layout = column.name, self.spec.date_format
        if name in self.spec.logs or name in self.spec.bins:
            option = Option("log" if name in self.spec.logs else "bins")
            raise InputError(option, " needs numbers. ", *_why_not_numbers(column, f"Column {quoted(name)}"))
        if dates and not dates.error:
            return True
        if dates and levels.mostly(lambda level: DATE.match(level) or parse_date(level, layout, "dmy")):
            assert dates.error
            raise dates.error.suffixed(
                ". The column is mostly dates: give their layout, such as ",
                Option("date_format", "%d/%m/%Y"),
                ", or a mark of a missing one with ",
                Option("na"),
                ", or else give ",
                Option("categorical", name),
            )
        levels.check_not_mostly_numbers(column)
        self.remarks += levels.remarks()
        return False


class TransformedMoments:
    """Accumulates the mean and variance of a column's logarithms."""

    def __init__(self, name: str, transform: Transform) -> None:
        self.name = name
        self.transform: Transform = transform
        self.moments = RunningMoments()

    def add(self, batch: Batch, weight: np.ndarray) -> None:
        self.moments.add(transformed(batch[self.name], self.transform), weight)

    def merge(self, other: Self) -> None:
        self.moments.merge(other.moments)


def _default_loss(target: ColumnProfile) -> tuple[Loss, str]:
    """The model keeps the reason and shows it in Python and on the command line, so it spells no option."""
    if not target.numeric:
        return make_loss(LOSS_FOR_CLASSES), "because the target holds labels"
    if len(target.some_values) == 2:
        return make_loss(LOSS_FOR_CLASSES), "because the target has two values"
    why = f"because the target holds numbers (for classes, choose the {LOSS_FOR_CLASSES} loss)"
    return make_loss(LOSS_FOR_NUMBERS), why


def _why_not_numbers(column: ColumnProfile, place: str) -> Message:
    return column.error.message if column.error else (f"{place} holds categories",)


def _categories(counts: Levels, wanted_reference: str | None, penalised: bool) -> Categories:
    """The indicators of a column's levels. With no penalty, the default reference is the heaviest level."""
    name, levels = counts.name, sorted(counts.weights)
    weight_of = counts.weights.__getitem__
    if counts.too_many:
        raise InputError(
            Option("reference"),
            f": column {quoted(name)} has over {counts.max_levels:,} categories. Raise ",
            Option("max_categories"),
        )
    reference = None if penalised else max(levels, key=weight_of)
    if wanted_reference is not None:
        reference = next((each for each in levels if category_key(each) == category_key(wanted_reference)), None)
        if reference is None:
            raise InputError(
                Option("reference"),
                f": column {quoted(name)} has no category {quoted(wanted_reference)}. It has {listed(levels)}",
            )
    blank = max((level for level in levels if level in MISSING), key=weight_of, default=None)
    return Categories(name, tuple(level for level in levels if level != reference), reference, blank, by_value=True)
