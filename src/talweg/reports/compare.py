"""The named methods side by side on a table."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from talweg.blocks.cluster_rows import check_full_batch
from talweg.errors import InputError, Option, worded
from talweg.glm.diagnostics.race import TimedRun, race
from talweg.glm.fit import retry_on_worker_loss
from talweg.maths.methods.named import METHODS, method_named
from talweg.reports.charts import GUIDE, STYLES, Axis, Chart, Series
from talweg.reports.document import Document, Facts, Grid, Part, Verdict
from talweg.reports.subject import Subject
from talweg.tabular.fit.preparing import PreparedTable
from talweg.tabular.model.layout import figure
from talweg.wording import progress

#: Roughly the seconds that a step on a square matrix takes on one core, over the cube of its size.
MATRIX_SECONDS = 2e-10
#: Errors are charted from this share of the goal, and up to this many times the optimum, beyond which a run diverges.
MIN_CHARTED, MAX_CHARTED = 0.01, 1e4
#: Why a run ended, where its status would mislead. A run that converged by its own test fell short of the goal.
ENDINGS = {"max_epochs": "out of epochs", "converged": "stalled", "unproved": "stalled"}


def method_names(asked: Sequence[str]) -> list[str]:
    """Each may be several with commas between. With none, all. The automatic solver always runs, and first."""
    methods = [method_named(name.strip()) for names in asked for name in names.split(",")]
    names = [method.name for method in methods if method] if asked else list(METHODS)
    return list(dict.fromkeys(["auto", *names]))


def comparison(
    prepared: PreparedTable, names: Sequence[str], seconds: float, spell: Callable[[Option], str] = str
) -> Document:
    """Run methods on a table until each is near the optimum, and report their work.

    Parameters
    ----------
    prepared
        The table, while its rows are still there.
    names : sequence of str
        The methods, as `method_names` gives them.
    seconds : float
        The time that each named method is allowed.
    spell : callable
        How to write an option, where the reason that a method was not run names one.

    Returns
    -------
    Document
        The report.
    """
    subject = Subject(prepared)
    runs: dict[str, TimedRun] = {}
    unsuited: list[tuple[str, str]] = []
    # Errors are measured from the proved bound. With none, any method may go lower, so each runs to its end.
    lowest = subject.result.objective - (min(subject.result.gap, subject.goal / 2) if subject.proved else 0.0)
    finish = lowest + subject.goal if subject.proved else -math.inf
    for number, name in enumerate(names):
        progress.info("running %s, %d of %d", name, number + 1, len(names))
        try:
            if not subject.rows().sweeps:
                check_full_batch(name, None)
            _check_step_time(name, subject.W.size, seconds)
            settings = replace(subject.settings, optimizer=name)
            limit = math.inf if name == "auto" else seconds
            runs[name] = retry_on_worker_loss(partial(race, subject.rows, subject.loss, settings, finish, limit))
        except InputError as error:
            unsuited.append((name, worded(error.message, spell)))
    lowest = min([lowest, *(each.objective for run in runs.values() for each in run.trace)])
    if not subject.proved:
        runs = {name: _until(run, lowest + subject.goal) for name, run in runs.items()}
    unit = subject.goal / subject.tol
    errors = {name: np.array([(each.objective - lowest) / unit for each in run.trace]) for name, run in runs.items()}
    arrived = sorted((name for name in runs if runs[name].ending == "reached"), key=lambda n: runs[n].trace[-1].seconds)
    others = sorted(runs.keys() - arrived, key=lambda name: (errors[name].min(initial=math.inf), name))
    cells = [["", "lowest error", "passes", "seconds", "ending"]]
    cells += [_result_row(name, runs[name], errors[name]) for name in arrived + others]
    rules = (
        f"Each method sets its own rate. It runs until its error is {subject.tol:g}, its epochs are spent, or "
        f"{seconds:g} s have passed. The error is the objective's distance above the optimum, as a share of the "
        "optimum. Passes and seconds are to the last whole epoch. They include measuring the objective after each "
        "epoch, and leave out reading and compiling"
    )
    sections: dict[str, list[Part]] = {
        "The problem": [Facts([*subject.facts(), ("Rules", rules)])],
        "Results": [Grid("The methods, best first", cells)],
        "True error against work": [list(_charts(runs, errors, subject.tol))],
    }
    if unsuited:
        sections["Not run"] = ["These do not suit the problem:", Facts(unsuited)]
    return Document(f"Methods compared on {subject.name}", Verdict(_verdict(runs, arrived, subject)), sections)


def _result_row(name: str, run: TimedRun, errors: np.ndarray) -> list[str]:
    ending = ENDINGS.get(run.ending, run.ending)
    if not run.trace:
        return [name, "-", "-", "-", ending]
    last = run.trace[-1]
    return [name, figure(errors.min(), 2), f"{last.passes:,.0f}", f"{last.seconds:.3f}", ending]


def _until(run: TimedRun, finish: float) -> TimedRun:
    """The run up to the first epoch whose objective is as low as `finish`."""
    arrivals = [i for i, each in enumerate(run.trace) if each.objective <= finish]
    return TimedRun(run.trace[: arrivals[0] + 1], "reached") if arrivals else run


def _check_step_time(name: str, size: int, seconds: float) -> None:
    """A step on a square matrix cannot be cut short."""
    step = MATRIX_SECONDS * size**3
    if name != "auto" and size <= METHODS[name].max_dimensions < math.inf and step > seconds:
        raise InputError(
            f"{name} needs roughly {step:.2g} s a step for its matrix of {size:,} parameters: raise ", Option("seconds")
        )


def _verdict(runs: dict[str, TimedRun], arrived: list[str], subject: Subject) -> str:
    near = f"came within {subject.tol:g} of the {'optimum' if subject.proved else 'lowest objective found'}"
    if not arrived:
        return f"No method {near} in the time and epochs allowed."
    first, *rest = (f"{name} ({runs[name].trace[-1].seconds:.3f} s)" for name in arrived)
    order = f"{first} was quickest, and then {rest[0]}" if rest else f"only {first}"
    return f"{len(arrived)} of {len(runs)} methods {near}: {order}."


def _family(name: str) -> str:
    method = METHODS[name]
    if method.needs == "rows":
        return "Variance reduction"
    return {None: "All rows in each step", 1: "A row in each step"}.get(method.batch, "Large batches")


def _charts(runs: dict[str, TimedRun], errors: dict[str, np.ndarray], tol: float) -> Iterator[Chart]:
    """A pair for each family, on shared scales, with the automatic solver in all of them."""
    named = [name for name in runs if name != "auto" and runs[name].trace]
    families: dict[str, list[str]] = {} if named else {"The automatic solver": []}
    for name in named:
        families.setdefault(_family(name) if len(named) >= len(STYLES) else "The methods", []).append(name)
    errors = {name: each.clip(MIN_CHARTED * tol, MAX_CHARTED) for name, each in errors.items()}
    error = Axis("error, as a share of the optimum", True, np.concatenate([[tol], *errors.values()]).tolist())
    for family, names in families.items():
        for work, label in ("passes", "passes over the data"), ("seconds", "seconds"):
            spent = {name: [getattr(each, work) for each in run.trace] for name, run in runs.items()}
            positive = [x for each in spent.values() for x in each if x > 0]
            ends = [min(positive), max(positive)]
            lines = [Series("the goal", ends, [tol, tol], GUIDE)]
            lines += [Series(name, spent[name], errors[name], STYLES[i]) for i, name in enumerate(["auto", *names])]
            yield Chart(f"{family}, by {work}", Axis(label, True, ends), error, lines)
