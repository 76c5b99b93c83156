"""Errors and regret over time, beside what theory says of them."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from talweg.errors import InputError
from talweg.glm.result import Progress, Result
from talweg.inputs import numbers
from talweg.plot.canvas import axes, beside, curve, finish, plain

AGAINST = {"steps": "steps", "epochs": "epochs", "passes": "passes over the data", "seconds": "seconds"}
#: A learning curve is averaged down to about this many points.
POINTS = 200


class Descent(NamedTuple):
    steps: np.ndarray
    x: np.ndarray
    objective: np.ndarray
    gap: np.ndarray


def convergence(
    result: Any,
    ax: Any = None,
    *,
    against: str | None = None,
    optimum: float | None = None,
    bound: Callable[[np.ndarray], Any] | None = None,
    gap: bool = True,
    label: str | None = None,
    **style: Any,
) -> Any:
    """The objective's height above `optimum`, or above the lowest value that the run reached, on a log scale.

    `result` is a fitted model, its result, or that of `minimize(..., keep_path=True)`. The certified gap is dotted.
    The theorem's bound is dashed: `bound` of the step or epoch numbers, or else the result's own `bound_path`.
    """
    result = getattr(result, "result_", getattr(result, "result", result))
    fitted = isinstance(result, Result)
    if not (fitted or hasattr(result, "fun_path")):
        raise InputError("convergence needs a fitted model, or the result of minimize with keep_path=True")
    choices = ("passes", "epochs", "seconds") if fitted else ("steps",)
    if (against := against or choices[0]) not in choices:
        raise InputError(f"against must be {' or '.join(map(repr, choices))} for this result, not {against!r}")
    if not (bound is None or callable(bound)):
        raise InputError(
            "bound must be a function of the step numbers, such as lambda k: theory.nesterov_bound(k, L, D)"
        )
    if optimum is not None and numbers("optimum", optimum).ndim:
        raise InputError("optimum must be one number, the least value of the objective")
    descents = list(_of_fit(result, against) if fitted else _of_minimize(result))
    if len(descents) > 1 and (optimum is not None or bound):
        raise InputError("each class was fitted against the rest, so there is no one optimum or bound to draw")
    ax, name = axes(ax), result.method if label is None else label
    for number, (steps, x, objective, certified) in enumerate(descents, 1):
        least = np.min(objective, where=np.isfinite(objective), initial=np.inf) if optimum is None else optimum
        title = f"{name}, class {number}" if len(descents) > 1 else name
        line = curve(ax, x, _positive(objective - least), title, style)
        if gap and np.isfinite(certified).any():
            certified = np.maximum(certified, np.spacing(abs(objective)))  # a gap of zero must show too
            beside(line, x, _positive(certified), f"{plain(title)}: certified gap", ":")
        promised = getattr(result, "bound_path", None)
        if promised is not None and not np.isfinite(result.gap):  # it is then a bound on the height above the answer
            promised = promised + (result.fun - least)
        if bound:
            promised = np.append(np.inf, np.broadcast_to(bound(steps[1:]), len(steps) - 1))
        if promised is not None:
            beside(line, x, _positive(promised), f"{plain(title)}: theorem's bound", "--")
    ax.set_yscale("log")
    ax.locator_params(axis="x", **{"integer": against != "seconds"} if ax.get_xscale() == "linear" else {})
    return finish(ax, AGAINST[against], "objective − " + ("lowest reached" if optimum is None else "optimum"))


def _of_fit(result: Result, against: str) -> Iterator[Descent]:
    """One-against-the-rest fits follow each other in one trace."""
    table = np.array(result.trace, float).reshape(-1, len(Progress._fields))
    for part in np.split(table, np.flatnonzero(np.diff(table[:, 0]) <= 0) + 1):
        epoch, passes, seconds, objective, gap = part.T
        yield Descent(epoch, {"epochs": epoch, "passes": passes, "seconds": seconds}[against], objective, gap)


def _of_minimize(result: Any) -> Iterator[Descent]:
    """The answer's gap puts a floor under the function, which certifies every earlier point too."""
    steps = np.arange(len(result.fun_path))
    with np.errstate(invalid="ignore"):
        gaps = result.fun_path - result.fun + result.gap
    yield Descent(steps, steps, result.fun_path, gaps)


def _positive(values: np.ndarray) -> np.ndarray:
    """NaN, which leaves a break in the line, for what a log scale cannot show."""
    return np.where((values > 1e-150) & (values < 1e150), values, np.nan)


def regret(history: Any, ax: Any = None, *, label: str = "regret", **style: Any) -> Any:
    """Regret after each round, and its bound dashed, from an expert learner's `run` or from `online.regret`."""
    values, bound = getattr(history, "regret", None), getattr(history, "bound", None)
    if values is None or np.ndim(values) != 1:
        raise InputError("regret needs a record of every round, such as the one that Hedge.run(losses) returns")
    ax, rounds = axes(ax), getattr(history, "rounds", np.arange(1, len(values) + 1))
    line = curve(ax, rounds, values, label, style)
    if bound is not None and np.isfinite(bound).any():
        beside(line, rounds, bound, f"{plain(label)}: bound", "--")
    return finish(ax, "rounds", "regret")


def learning_curve(analysis: Any, ax: Any = None, *, label: str | None = None, **style: Any) -> Any:
    """A filter's squared error, averaged over stretches of samples, and theory's dashed, from `filters.analyze`."""
    if not hasattr(analysis, "predicted_curve"):
        raise InputError("learning_curve needs the result of filters.analyze(filter, signal, desired)")
    count, name = len(analysis.measured_curve), analysis.name if label is None else label
    edges = np.unique(np.linspace(0, count, POINTS + 1).astype(int))
    measured, predicted = (
        _positive(np.add.reduceat(each, edges[:-1]) / np.diff(edges))
        for each in (analysis.measured_curve, analysis.predicted_curve)
    )
    ax, middles = axes(ax), (edges[:-1] + edges[1:] - 1) / 2
    line = curve(ax, middles, measured, name, {"linewidth": 1, "alpha": 0.7} | style)
    beside(line, middles, predicted, f"{plain(name)}: theory", "--")
    least = analysis.wiener.minimum
    floors = [each.get_ydata()[0] for each in ax.lines if each.get_gid() == "least"]  # those of earlier calls
    if least not in floors and least > 1e-12 * np.nanmax([0, *measured]):
        colour, title = (line.get_color(), f"{plain(name)}: ") if floors else ("black", "")
        ax.axhline(least, color=colour, linestyle=":", linewidth=1, label=f"{title}least possible", gid="least")
    ax.set_yscale("log")
    return finish(ax, "samples", "mean squared error")
