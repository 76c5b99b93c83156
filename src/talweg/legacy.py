"""Where to find the classes that pickles from an earlier release name.

A pickle holds the module and the name of each class. When a class that a public object holds is moved or renamed,
add a line to `MOVED`. A module that has gone is then made up on import. A module that remains needs one line of its
own: `__getattr__ = moved_names(__name__)`. Renamed fields belong in the class's `__setstate__`.
"""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

#: From the released name to the present one, both without "talweg.".
MOVED = {
    "experts.rounds.State": "experts.rounds.ExpertState",
    "filters.base.State": "filters.base.FilterState",
    "filters.lms.Diverged": "filters.lms.FilterDiverged",
    "incremental.lanes.Mix": "incremental.ensemble.AdaGradEnsemble",
    "incremental.recipe.Recipe": "incremental.config.LearnerConfig",
    "incremental.saving.learner_from": "incremental.learner.learner_from",
    "keyed.keys.KeyTable": "io.sparse.keys.KeyTable",
    "maths.loss.Loss": "maths.losses.base.Loss",
    "maths.losses.Gamma": "maths.losses.deviance.Gamma",
    "maths.losses.Hinge": "maths.losses.piecewise_linear.Hinge",
    "maths.losses.Huber": "maths.losses.squared.Huber",
    "maths.losses.Logistic": "maths.losses.logistic.Logistic",
    "maths.losses.Poisson": "maths.losses.deviance.Poisson",
    "maths.losses.Quantile": "maths.losses.piecewise_linear.Quantile",
    "maths.losses.Squared": "maths.losses.squared.Squared",
    "maths.losses.SquaredHinge": "maths.losses.squared_hinge.SquaredHinge",
    "maths.losses.Tweedie": "maths.losses.deviance.Tweedie",
    "maths.softmax.Softmax": "maths.losses.softmax.Softmax",
    "solvers.analysis.Analysis": "glm.diagnostics.analysis.ConvergenceAnalysis",
    "solvers.analysis.analyze": "glm.diagnostics.analysis.analyze",
    "solvers.result.Progress": "glm.result.Progress",
    "solvers.result.Result": "glm.result.Result",
    "solvers.result.Search": "glm.result.AlphaSearch",
    "streams.bookmark.Bookmark": "tabular.stream.position.ReadPosition",
    "streams.columns.Column": "tabular.stream.columns.Column",
    "streams.plan.Plan": "tabular.stream.plan.Plan",
    "streams.predicting.SavedStream": "tabular.stream.predicting.SavedStream",
    "tables.bins.Bins": "tabular.features.bins.Bins",
    "tables.cells.NotANumber": "io.cells.NotANumber",
    "tables.dates.Dates": "tabular.features.dates.Dates",
    "tables.encoding.Encoding": "tabular.features.encoding.Encoding",
    "tables.hashed.Hashed": "tabular.features.hashed.Hashed",
    "tables.interactions.Interaction": "tabular.features.interactions.Interaction",
    "tables.intervals.Errors": "tabular.model.intervals.Errors",
    "tables.model.TableModel": "tabular.model.table_model.TableModel",
    "tables.origin.NoFile": "io.origin.NoFile",
    "tables.table.NoRows": "io.table.NoRows",
    "tables.target.Roles": "tabular.features.target.Roles",
    "tables.target.Target": "tabular.features.target.Target",
    "tables.terms.Categories": "tabular.features.terms.Categories",
    "tables.terms.Numbers": "tabular.features.terms.Numbers",
    "tables.training.Measure": "tabular.model.training.Measure",
    "tables.training.Training": "tabular.model.training.Training",
    "torch.groups.Timetable": "torch.groups.GroupScheduler",
}


def moved_names(module: str) -> Callable[[str], Any]:
    """A module's `__getattr__`, which finds the classes that have left it."""

    def find(name: str) -> Any:
        present = MOVED.get(f"{module}.{name}".removeprefix("talweg."))
        if present is None:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        home, _, name = present.rpartition(".")
        return getattr(import_module(f"talweg.{home}"), name)

    return find


class MovedModules:
    """An import hook of last resort, which makes up the modules that `MOVED` names and that no longer exist."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if any(f"talweg.{old}".startswith(f"{name}.") for old in MOVED):
            return ModuleSpec(name, cls, is_package=True)  # type: ignore[arg-type]
        return None

    @staticmethod
    def create_module(spec: ModuleSpec) -> None:
        return None

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        vars(module)["__getattr__"] = moved_names(module.__name__)


def install() -> None:
    sys.meta_path.append(MovedModules)
