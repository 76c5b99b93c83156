"""Deciding what each column and the target are, from the census and a few more passes over its batches."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from talweg.errors import InputError
from talweg.io.cells import MISSING, category_key
from talweg.io.limits import MAX_CLASSES
from talweg.io.table import Batch
from talweg.maths.losses.base import Loss
from talweg.maths.losses.registry import make_loss
from talweg.tabular.features.bins import Bins, quantiles
from talweg.tabular.features.dates import Calendar, moment
from talweg.tabular.features.encoding import Column, Encoding
from talweg.tabular.features.hashed import Hashing, Vocabulary
from talweg.tabular.features.interactions import Products
from talweg.tabular.features.profiles import DATE, ColumnProfile, Gather, Levels, Moments
from talweg.tabular.features.target import Target, typed_labels
from talweg.tabular.features.terms import Categories, Numbers, Transform, transformed
from talweg.tabular.fit.table_profile import TableProfile
from talweg.wording import listed, quoted


class Learner:
    def __init__(self, census: TableProfile, gather: Gather, source: str) -> None:
        self.census, self.request, self.gather, self.source = census, census.request, gather, source
        #: What the user may not have meant.
        self.remarks: list[str] = []
        #: The weight of each class's rows.
        self.class_totals: np.ndarray = np.empty(0)

    def target(self, loss: str | None, shape: dict[str, Any]) -> tuple[Target, str]:
        """The target, and why it has its loss."""
        roles, why = self.request.roles, "as asked"
        survey, levels = self.census.surveys[roles.target], Levels(roles.target, MAX_CLASSES)
        if survey.numeric:
            self.census.last_row.refuse_total()
        else:
            self.gather([levels])
            levels.refuse_spoiled_numbers(survey)
        if loss is None:
            if not survey.numeric:
                loss, why = "logistic", "because the target holds labels"
            elif len(survey.some_values) == 2:
                loss, why = "logistic", "because the target has two values"
            else:
                loss, why = "squared", "because the target holds numbers (for classes, give --loss logistic)"
        place = f"{self.source}, column {quoted(roles.target)}"
        chosen = make_loss(loss, **shape)
        if chosen.classifies:
            if survey.numeric:
                self.gather([levels])
            return self._classes(chosen, levels, place), why
        if not survey.numeric:
            raise InputError(f"{chosen.name} loss needs numbers. {survey.fault or place + ' holds categories'}")
        if chosen.link == "identity":
            scale = survey.moments.scale(self.census.weight)
            return Target(roles, chosen, centre=survey.moments.mean, scale=scale), why
        if survey.some_values == {0}:
            raise InputError(f"{place}: every target is zero, so the {chosen.name} loss has no finite intercept")
        return Target(roles, chosen), why

    def _classes(self, loss: Loss, levels: Levels, place: str) -> Target:
        if len(levels.weights) == 1:
            raise InputError(f"{place}: every row is {quoted(*levels.weights)}, and it takes two classes to fit")
        if levels.many:
            raise InputError(
                f"{place}: at least {len(levels.weights):,} classes, and the limit is {MAX_CLASSES:,}. "
                "Check --target, and for amounts use a loss such as squared"
            )
        target = Target(self.request.roles, loss, typed_labels(list(levels.weights), self.census.boolean_target))
        if target.outputs > 1 and self.census.any_offset:
            raise InputError(f"{place}: an offset or base needs two classes, and there are {len(target.labels)}")
        self.class_totals = np.bincount(np.array(list(map(target.code, levels.weights))), [*levels.weights.values()])
        self.remarks += levels.remarks()
        if lone := [level for level, cells in levels.cells.items() if cells == 1]:
            self.remarks.append(f"These classes have only one row: {listed(lone)}.")
        return target

    def encoding(self, penalised: bool) -> Encoding:
        """Without a penalty every set of indicators needs a reference, or the optimum is not unique."""
        request, hashed = self.request, {each.name for each in self.request.hashings}
        surveys = [self.census.surveys[name] for name in request.columns if name not in hashed]
        others = [survey for survey in surveys if not survey.numeric]
        levels = {survey.name: Levels(survey.name, request.max_categories) for survey in others}
        dates = {each.name: Calendar(each.name, request.date_format) for each in others if not each.declared}
        self.gather([*levels.values(), *dates.values()])
        columns: list[Column] = []
        overflow = []
        for survey in surveys:
            if survey.numeric:
                columns += self._numbers(survey, penalised)
            elif self._holds_dates(survey, levels[survey.name], dates.get(survey.name)):
                columns.append(dates[survey.name].term(self.census.weight, penalised))
            elif levels[survey.name].many and survey.name not in request.references:
                overflow.append(Vocabulary(Hashing(survey.name, "categories", request.hash_bits)))
            else:
                columns.append(_categories(levels[survey.name], request.references.get(survey.name), penalised))
        self.gather(overflow)
        for column in (vocabulary.term() for vocabulary in (*self.census.vocabularies, *overflow)):
            if column.unit == "namespaces" and not column.width:
                raise InputError(f"--interact: no row of {self.source} has features in both of {quoted(column.name)}")
            columns.append(column)
        terms = {column.name: column for column in columns}
        if empty := {name for pair in request.pairs for name in pair} - terms.keys():
            raise InputError(f"--interact: column {quoted(min(empty))} has no values")
        self.gather(products := [Products(terms[left], terms[right]) for left, right in request.pairs])
        return Encoding(tuple(columns), tuple(each.term() for each in products))

    def _numbers(self, survey: ColumnProfile, penalised: bool) -> Iterator[Column]:
        name, moments = survey.name, survey.moments
        self.remarks += survey.remarks()
        if not survey.present:
            return
        if name in self.request.bins:
            edges = quantiles(self.gather, name, self.request.bins[name])
            yield Bins(name, tuple(edges[edges < survey.high].tolist()), bool(survey.missing), not penalised)
            return
        transform: Transform = "none"
        if name in self.request.logs:
            transform = "log" if survey.low > 0 else "log1p"
            self.gather([logarithms := Logarithms(name, transform)])
            moments = logarithms.moments
        yield Numbers(name, moments.mean, moments.scale(self.census.weight), survey.missing, transform)

    def _holds_dates(self, survey: ColumnProfile, levels: Levels, dates: Calendar | None) -> bool:
        """Whether a column that is not numbers is dates. One that only nearly is either is refused."""
        name, layout = survey.name, self.request.date_format
        if name in self.request.logs or name in self.request.bins:
            cause = survey.fault or f"Column {quoted(name)} holds categories"
            raise InputError(f"--{'log' if name in self.request.logs else 'bins'} needs numbers. {cause}")
        if dates and not dates.fault:
            return True
        if dates and levels.mostly(lambda level: DATE.match(level) or moment(level, layout)):
            raise InputError(
                f"{dates.fault}. The column is mostly dates: give their layout, such as --date-format %d/%m/%Y, "
                f"or a mark of a missing one with --na, or else give --categorical {quoted(name)}"
            )
        levels.refuse_spoiled_numbers(survey)
        self.remarks += levels.remarks()
        return False


class Logarithms:
    def __init__(self, name: str, transform: Transform) -> None:
        self.name, self.transform, self.moments = name, transform, Moments()

    def add(self, batch: Batch, weight: np.ndarray) -> None:
        self.moments.add(transformed(batch[self.name], self.transform), weight)

    def merge(self, other: Self) -> None:
        self.moments.merge(other.moments)


def _categories(counted: Levels, wanted: str | None, penalised: bool) -> Categories:
    name, levels, weight = counted.name, sorted(counted.weights), counted.weights.__getitem__
    if counted.many:
        raise InputError(
            f"--reference: column {quoted(name)} has over {counted.most:,} categories. Raise --max-categories"
        )
    reference = None if penalised else max(levels, key=weight)
    if wanted is not None:
        reference = next((each for each in levels if category_key(each) == category_key(wanted)), None)
        if reference is None:
            raise InputError(
                f"--reference: column {quoted(name)} has no category {quoted(wanted)}. It has {listed(levels)}"
            )
    blank = max((level for level in levels if level in MISSING), key=weight, default=None)
    return Categories(name, tuple(level for level in levels if level != reference), reference, blank)
