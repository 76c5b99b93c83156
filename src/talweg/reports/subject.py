"""What `explain` and `compare` study: one objective on a table's rows, and its optimum."""

import os
from dataclasses import replace

import numpy as np

from talweg.glm.fit import fit_rows, tasks
from talweg.tabular.fit.preparing import Prepared
from talweg.wording import counted, progress, quoted

#: The optimum is found this much more closely than the methods are asked to get.
CLOSER = 1e-3


class Subject:
    """Of classes that are fitted against the rest, it is the first."""

    def __init__(self, prepared: Prepared) -> None:
        self.prepared, self.loss, settings = prepared, prepared.loss, prepared.settings
        self.rows, *others = tasks(prepared.rows, self.loss, prepared.target.labels)
        self.labels = (False, True) if others else prepared.target.labels
        self.tol = settings.tol or (1e-6 if self.loss.smooth else 1e-4)
        progress.info("finding the optimum")
        close = replace(settings, tol=self.tol * (CLOSER if self.loss.smooth else 0.1), max_epochs=None)
        coef, intercept, self.result = fit_rows(lambda _: self.rows(), self.loss, close, self.labels)
        if self.result.status == "interrupted":
            raise KeyboardInterrupt
        self.W, self.settings = np.column_stack([coef, intercept]), prepared.settings_of(self.result)
        #: The error at which a method has arrived. An exact fit has an objective of zero, so rounding sets it.
        self.goal = max(self.tol * abs(self.result.objective), 1e-14 * abs(self.result.trace[0].objective), 1e-300)
        self.proved = self.result.converged or self.result.gap <= self.goal / 2
        self.name = os.path.basename(prepared.table.source)

    def facts(self) -> list[tuple[str, str]]:
        prepared, settings, result, target = self.prepared, self.settings, self.result, self.prepared.target
        size = f"{counted(prepared.census.rows, 'row')}, {counted(prepared.encoding.width, 'feature')}"
        aim = quoted(target.roles.target)
        if self.labels != target.labels:
            aim += f", {quoted(target.labels[0])} against the rest"
        penalty = f"alpha {settings.alpha:g}" + f" and l1_ratio {settings.l1_ratio:g}" * bool(settings.l1_ratio)
        optimum = f"{result.objective:.10g}, proved to within {result.gap:.1e}"
        if not self.proved:
            optimum = f"Not proved, so the lowest objective found stands in for it. {result.message}"
        return [
            ("Data", f"{size}, from {prepared.table.source}"),
            ("Objective", f"{target.loss.name} loss of {aim}, with {penalty}"),
            ("Optimum", optimum),
            *(("Note", remark) for remark in prepared.remarks[:5]),
        ]
