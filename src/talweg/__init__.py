"""Gradient descent that sets its own step size and proves how close it got."""

# scikit-learn and Dask need these two, which cannot be loaded once the main thread has ended.
import concurrent.futures.process
import concurrent.futures.thread  # noqa: F401
from importlib import import_module
from typing import TYPE_CHECKING, Any

from talweg import legacy
from talweg.compiler import forks  # noqa: F401  # in place before any name loads, since a fork may come meanwhile
from talweg.errors import ConvergenceWarning, InputError
from talweg.version import __version__ as __version__

if TYPE_CHECKING:
    from talweg import constraints, experts, filters, losses, online, optim, plot, schedules, theory
    from talweg import river as river
    from talweg import torch as torch
    from talweg.estimators import LinearClassifier, LinearRegressor
    from talweg.estimators.paths import path
    from talweg.fitting import fit
    from talweg.loading import load
    from talweg.optimize import find_root, minimize, scipy_method
    from talweg.table_estimators import TableClassifier, TableRegressor


__all__ = [
    "ConvergenceWarning",
    "InputError",
    "LinearClassifier",
    "LinearRegressor",
    "TableClassifier",
    "TableRegressor",
    "constraints",
    "experts",
    "filters",
    "find_root",
    "fit",
    "load",
    "losses",
    "minimize",
    "online",
    "optim",
    "path",
    "plot",
    "schedules",
    "scipy_method",
    "theory",
]

# Names load on first use, so that the command line pays for neither Numba nor scikit-learn until it must.
_HOMES = {
    "LinearClassifier": "talweg.estimators",
    "LinearRegressor": "talweg.estimators",
    "TableClassifier": "talweg.table_estimators",
    "TableRegressor": "talweg.table_estimators",
    "fit": "talweg.fitting",
    "load": "talweg.loading",
    "path": "talweg.estimators.paths",
    "find_root": "talweg.optimize",
    "minimize": "talweg.optimize",
    "scipy_method": "talweg.optimize",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    if name in (*__all__, "river", "torch"):  # these two need extras, and a star import would hide the real ones
        return import_module(f"talweg.{name}")
    raise AttributeError(f"module 'talweg' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)


legacy.install()
