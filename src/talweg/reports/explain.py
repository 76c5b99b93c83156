"""Why a table is easy or hard for gradient descent."""

import decimal
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from talweg.glm.column_stats import ColumnStats, column_stats
from talweg.glm.diagnostics.conditioning import Conditioning, conditioning
from talweg.glm.fit import retry_on_worker_loss
from talweg.glm.oracle import Oracle
from talweg.glm.problem import problem_of
from talweg.maths.losses.squared import Squared
from talweg.reports.charts import MAX_DOTS, STYLES, Axis, Chart, Series
from talweg.reports.document import Document, Facts, Grid, Part, Verdict
from talweg.reports.subject import Subject
from talweg.tabular.fit.preparing import PreparedTable
from talweg.tabular.model.layout import MIN_WITH_EXPONENT, figure
from talweg.wording import progress, quoted

VIEWS = ("raw", "standardised")
#: The condition numbers up to which the problem is called each of these.
GRADES = {100.0: "easy", 1e4: "manageable", 1e8: "hard", math.inf: "hopeless"}
#: A loss with a kink has no predicted pace, so only its columns are graded.
COLUMN_GRADES = {1e4: "well conditioned", math.inf: "badly conditioned"}
#: The verdict blames a raw column if standardising lowers the condition number this many times.
MIN_IMPROVEMENT = 10
#: A column is blamed if it makes up this share of a direction, and only the first few are.
MIN_BLAMED_SHARE, MAX_BLAMED = 0.05, 4
#: The table of the spectrum has its ends and its quartiles.
EIGENVALUES_SHOWN = 5
#: Rates are rounded down, since one that was rounded up could diverge.
ROUND_DOWN = decimal.Context(prec=3, rounding=decimal.ROUND_DOWN)
KINK_NOTE = (
    "The loss has a kink, so it has no curvature, no stable constant rate and no predicted pace. These figures "
    "describe the columns, under squared loss. talweg compare measures the methods."
)
UNBOUNDED = "Under a log link the curvature has no bound. L is that at the optimum, and far from it steps must be less."
DIRECTIONS = (
    "The stiffest direction limits the rate, and the flattest sets the number of steps. Large values make a direction "
    "stiff. It is flat where a column is small or rare, or where columns nearly repeat each other or the intercept."
)
THEOREMS = (
    "These come from each method's theorem at its best tuning, so read them as cautious orders of magnitude. svrg goes "
    "as saga does, and sgd no faster than its average. Units mean nothing to newton and natural-gradient, which pay "
    "for a matrix in each step. adagrad and adam undo the columns' scales but not their correlations. talweg compare "
    "measures them all."
)


def explanation(prepared: PreparedTable) -> Document:
    """The curvature of a table's objective, raw and standardised, with its causes and the passes that it predicts."""
    subject = Subject(prepared)
    progress.info("measuring the curvature")
    found, columns, raw_map = retry_on_worker_loss(partial(_measured, subject))
    width = prepared.encoding.width

    def name(feature: int) -> str:
        return prepared.encoding.label(feature) if feature < width else "(intercept)"

    if prepared.table.sparse:
        scaled, solver_view = "every column centred and scaled to unit variance", "raw"
    else:
        scaled, solver_view = "numbers centred and scaled", "standardised"
    units = (
        f"Raw is the values as they are, and standardised has {scaled}. The objective is the same in both. "
        f"A method that is named as the optimizer meets the {solver_view} columns"
    )
    sections: dict[str, list[Part]] = {
        "The problem": [Facts([*subject.facts(), ("Units", units)])],
        "Curvature": list(_curvature(subject, found)),
        "Columns to blame": list(_blame(found, name, columns, raw_map)),
    }
    if subject.loss.smooth:
        sections["Predicted passes"] = list(_passes(subject, found))
    return Document(f"Gradient descent on {subject.name}", Verdict(_verdict(subject, found, name)), sections)


def _measured(subject: Subject) -> tuple[list[Conditioning], ColumnStats, Any]:
    """A loss with a kink has no curvature, so there the columns' own, under squared loss, is measured."""
    problem = problem_of(subject.rows(), subject.loss if subject.loss.smooth else Squared(), subject.settings)
    columns, p = column_stats(problem.rows), problem.shape[1]
    raw = standard = sparse.eye_array(p, format="csr")
    if subject.prepared.table.sparse:
        scale = np.append(np.where(columns.variance > 0, columns.variance, 1.0) ** -0.5, 1.0)
        shift = sparse.csr_array((-columns.mean * scale[:-1], (np.arange(p - 1), np.full(p - 1, p - 1))), (p, p))
        standard = sparse.diags_array(scale, format="csr") + shift
    else:
        values, *places = subject.prepared.encoding.raw_map()
        raw = sparse.csr_array((values, tuple(places)), (p, p))
    oracle = Oracle(problem)
    return conditioning(oracle, oracle.evaluate(subject.W), [raw, standard], subject.goal), columns, raw


def _verdict(subject: Subject, found: list[Conditioning], name: Callable[[int], str]) -> str:
    raw, standard = (each.constants.condition_number for each in found)
    if math.isinf(standard):
        return "Nothing guarantees this objective any curvature in its flattest direction, so no pace can be promised."
    scale = GRADES if subject.loss.smooth else COLUMN_GRADES
    grades = [next(word for limit, word in scale.items() if kappa <= limit) for kappa in (raw, standard)]
    about = "up to " if found[0].partial else ""
    text = (
        f"For plain gradient descent this data is {grades[0]} as it stands (condition number {about}{_rough(raw)}), "
        f"and {grades[1]} once standardised ({about}{_rough(standard)})."
    )
    if raw > MIN_IMPROVEMENT * standard:
        text += f" The raw column most to blame is {quoted(name(int(found[0].stiffest[:-1].argmax())))}."
    if not subject.proved:
        return f"{text} But no optimum was proved, so these figures are of where the automatic solver stopped."
    return f"{text} The automatic solver adapts to the curvature, and took {_measured_passes(subject)} passes."


def _measured_passes(subject: Subject) -> str:
    """The passes in which the automatic solver reached the goal."""
    near = subject.result.objective + subject.goal
    return _rough(next(each.passes for each in subject.result.trace if each.objective <= near))


def _curvature(subject: Subject, found: list[Conditioning]) -> Iterator[Part]:
    constants = [each.constants for each in found]
    cells = [
        ["largest curvature, L", *(figure(each.smoothness, 3) for each in constants)],
        ["smallest that matters, m", *(figure(each.strong_convexity, 3) for each in constants)],
        ["condition number, L/m", *(figure(each.condition_number, 3) for each in constants)],
    ]
    if subject.loss.smooth:
        cells.append(["stable rates are below 2/L", *(_rounded_down(each.stable_rate) for each in constants)])
        cells.append(["best rate, 2/(L + m)", *(_rounded_down(each.best_rate) for each in constants)])
    yield Grid("Curvature and rates", [["", *VIEWS], *cells])
    if not subject.loss.smooth:
        yield KINK_NOTE
    elif not found[0].constants.bounded:
        yield UNBOUNDED
    if found[0].partial:
        yield "There are too many coefficients for the whole spectrum, so m is only what the penalty guarantees."
    elif subject.loss.smooth:
        yield "m is measured at the optimum. Flatter directions, if any, hold too little error to need travelling."
    title = (
        "The largest eigenvalues" if found[0].partial else "The spectrum: eigenvalues of the curvature at the optimum"
    )
    counts = [len(each.eigenvalues) for each in found]
    ranks = np.unique(np.linspace(0, min(counts) - 1, EIGENVALUES_SHOWN).round().astype(int))
    cells = [[f"number {rank + 1:,}", *(figure(each.eigenvalues[rank], 3) for each in found)] for rank in ranks]
    lines = [
        Series(view, np.arange(count) + 1, each.eigenvalues, style, dots=count < MAX_DOTS)
        for view, each, count, style in zip(VIEWS, found, counts, (STYLES[2], STYLES[1]), strict=True)
    ]
    yield Grid(title, [["", *VIEWS], *cells])
    yield [Chart("Eigenvalues, from the largest", Axis("rank"), Axis("eigenvalue", log=True), lines)]


def _blame(found: list[Conditioning], name: Callable[[int], str], columns: ColumnStats, raw: Any) -> Iterator[Part]:
    mean = raw @ np.append(columns.mean, 1.0)
    spread = np.sqrt(raw**2 @ np.append(columns.variance, 0.0))
    cells = [["", "direction", "share", "raw mean", "raw deviation"]]
    for view, each in zip(VIEWS, found, strict=True):
        ends = {"stiffest": each.stiffest}
        if each.flattest is not None:
            ends["flattest"] = each.flattest
        for end, shares in ends.items():
            ranked = np.argsort(-shares)[: np.clip(np.sum(shares >= MIN_BLAMED_SHARE), 1, MAX_BLAMED)]
            for j in ranked.tolist():
                cells.append([name(j), f"{view}, {end}", f"{shares[j]:.0%}", figure(mean[j], 3), figure(spread[j], 3)])
    yield Grid("The columns that make up the extreme directions", cells)
    yield DIRECTIONS


def _passes(subject: Subject, found: list[Conditioning]) -> Iterator[Part]:
    cells = [[method, *(_rough(each.passes[method]) for each in found)] for method in found[0].passes]
    measured = [_measured_passes(subject), "-"]
    cells.append(["auto (measured)", *(measured if subject.prepared.table.sparse else measured[::-1])])
    title = f"Passes over the data to come within {subject.tol:g} of the optimum, relatively"
    yield Grid(title, [["", *VIEWS], *cells])
    yield THEOREMS


def _rounded_down(rate: float) -> str:
    return figure(float(ROUND_DOWN.create_decimal(rate)), 3)


def _rough(value: float) -> str:
    """To two significant digits."""
    if math.isinf(value):
        return "no bound"
    rounded = float(f"{value:.2g}")
    return f"{rounded:,.0f}" if value < MIN_WITH_EXPONENT else f"{value:.1e}"
