"""What `explain` and `compare` study: one objective on a table's rows, and its optimum."""

import os
from dataclasses import replace

import numpy as np

from talweg.glm.fit import fit_rows, tasks
from talweg.tabular.fit.preparing import PreparedTable
from talweg.wording import counted, progress, quoted

#: The relative error that the methods are asked to reach by default. A loss with a kink converges far more slowly.
SMOOTH_TOL, KINKED_TOL = 1e-6, 1e-4
#: The optimum is found this much more closely, so that its own error hardly shows in theirs.
SMOOTH_MARGIN, KINKED_MARGIN = 1e-3, 0.1
#: An exact fit has an objective of zero, so its goal is this share of the first objective, which is rounding level.
ROUNDING = 1e-14
#: The goal is divided by, so it stays above zero.
MIN_GOAL = 1e-300
#: How many remarks on columns are shown.
MAX_REMARKS = 5


class Subject:
    """The objective of a table, solved closely. Of classes that are fitted against the rest, it is the first's.

    Parameters
    ----------
    prepared
        The table, while its rows are still there.
    """

    def __init__(self, prepared: PreparedTable) -> None:
        self.prepared, self.loss, settings = prepared, prepared.loss, prepared.settings
        self.rows, *others = tasks(prepared.rows, self.loss, prepared.target.labels)
        self.labels = (False, True) if others else prepared.target.labels
        self.tol = settings.tol or (SMOOTH_TOL if self.loss.smooth else KINKED_TOL)
        progress.info("finding the optimum")
        margin = SMOOTH_MARGIN if self.loss.smooth else KINKED_MARGIN
        close = replace(settings, tol=self.tol * margin, max_epochs=None)
        coef, intercept, self.result = fit_rows(lambda _: self.rows(), self.loss, close, self.labels)
        if self.result.status == "interrupted":
            raise KeyboardInterrupt
        self.W = np.column_stack([coef, intercept])
        self.settings = prepared.settings_of(self.result)
        #: The absolute error at which a method has arrived.
        self.goal = max(self.tol * abs(self.result.objective), ROUNDING * abs(self.result.trace[0].objective), MIN_GOAL)
        self.proved = self.result.converged or self.result.gap <= self.goal / 2
        self.name = os.path.basename(prepared.table.source)

    def facts(self) -> list[tuple[str, str]]:
        """The data, the objective and its optimum, as pairs of a heading and a text."""
        prepared, settings, result, target = self.prepared, self.settings, self.result, self.prepared.target
        size = f"{counted(prepared.profile.rows, 'row')}, {counted(prepared.encoding.width, 'feature')}"
        aim = quoted(target.roles.target)
        if self.labels != target.labels:
            aim += f", {quoted(target.labels[0])} against the rest"
        penalty = f"alpha {settings.alpha:g}"
        if settings.l1_ratio:
            penalty += f" and l1_ratio {settings.l1_ratio:g}"
        optimum = f"{result.objective:.10g}, proved to within {result.gap:.1e}"
        if not self.proved:
            optimum = f"Not proved, so the lowest objective found stands in for it. {result.message}"
        return [
            ("Data", f"{size}, from {prepared.table.source}"),
            ("Objective", f"{target.loss.name} loss of {aim}, with {penalty}"),
            ("Optimum", optimum),
            *(("Note", remark) for remark in prepared.remarks[:MAX_REMARKS]),
        ]
