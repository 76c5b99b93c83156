"""Errors and regret over time, beside what theory says of them."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from talweg.errors import InputError
from talweg.glm.result import Progress, Result
from talweg.inputs import numbers
from talweg.plot.canvas import axes, companion_curve, curve, finish, plain

AXIS_LABELS = {"steps": "steps", "epochs": "epochs", "passes": "passes over the data", "seconds": "seconds"}
#: A learning curve is averaged down to about this many points.
POINTS = 200
#: A log axis shows values within this factor of 1. Matplotlib's margins and ticks overflow on a wider range.
MAX_LOG_VALUE = 1e150
#: A least possible error below this fraction of the largest measured one is rounding, and is not drawn.
MIN_FLOOR = 1e-12


class Trace(NamedTuple):
    """One run's progress. `x` is what it is drawn against."""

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
    """Draw the objective's excess over the optimum on a log scale, with the gap dotted and a theorem's bound dashed.

    Parameters
    ----------
    result : object
        A fitted model, its result, or the result of `minimize(..., keep_path=True)`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.
    against : {"passes", "epochs", "seconds", "steps"}, optional
        The horizontal axis. A fit takes the first three, and defaults to passes. `minimize` has only steps.
    optimum : float, optional
        The least value of the objective. By default it is the lowest that the run reached.
    bound : callable, optional
        The bound as a function of the step or epoch numbers. By default it is the result's own `bound_path`.
    gap : bool, default True
        Whether to draw the certified gap.
    label : str, optional
        The name in the legend. By default it is the method's.
    **style
        Properties of the main line, for Matplotlib.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.
    """
    result = getattr(result, "result_", getattr(result, "result", result))
    fitted = isinstance(result, Result)
    if not (fitted or hasattr(result, "fun_path")):
        raise InputError("convergence needs a fitted model, or the result of minimize with keep_path=True")
    choices = ("passes", "epochs", "seconds") if fitted else ("steps",)
    against = against or choices[0]
    if against not in choices:
        raise InputError(f"against must be {' or '.join(map(repr, choices))} for this result, not {against!r}")
    if not (bound is None or callable(bound)):
        raise InputError(
            "bound must be a function of the step numbers, such as lambda k: theory.nesterov_bound(k, L, D)"
        )
    if optimum is not None and numbers("optimum", optimum).ndim:
        raise InputError("optimum must be one number, the least value of the objective")
    traces = list(_fit_traces(result, against) if fitted else _minimize_traces(result))
    if len(traces) > 1 and (optimum is not None or bound):
        raise InputError("each class was fitted against the rest, so there is no one optimum or bound to draw")
    ax = axes(ax)
    name = result.method if label is None else label
    for number, (steps, x, objective, certified) in enumerate(traces, 1):
        least = np.min(objective, where=np.isfinite(objective), initial=np.inf) if optimum is None else optimum
        title = f"{name}, class {number}" if len(traces) > 1 else name
        line = curve(ax, x, _positive(objective - least), title, style)
        if gap and np.isfinite(certified).any():
            certified = np.maximum(certified, np.spacing(abs(objective)))  # a gap of zero must show too
            companion_curve(line, x, _positive(certified), f"{plain(title)}: certified gap", ":")
        theorem = getattr(result, "bound_path", None)
        if theorem is not None and not np.isfinite(result.gap):  # it is then a bound on the height above the answer
            theorem = theorem + (result.fun - least)
        if bound:
            theorem = np.append(np.inf, np.broadcast_to(bound(steps[1:]), len(steps) - 1))
        if theorem is not None:
            companion_curve(line, x, _positive(theorem), f"{plain(title)}: theorem's bound", "--")
    ax.set_yscale("log")
    if ax.get_xscale() == "linear":
        ax.locator_params(axis="x", integer=against != "seconds")
    return finish(ax, AXIS_LABELS[against], "objective − " + ("lowest reached" if optimum is None else "optimum"))


def _fit_traces(result: Result, against: str) -> Iterator[Trace]:
    """One-against-the-rest fits follow each other in one trace."""
    table = np.array(result.trace, float).reshape(-1, len(Progress._fields))
    for part in np.split(table, np.flatnonzero(np.diff(table[:, 0]) <= 0) + 1):
        epoch, passes, seconds, objective, gap = part.T
        yield Trace(epoch, {"epochs": epoch, "passes": passes, "seconds": seconds}[against], objective, gap)


def _minimize_traces(result: Any) -> Iterator[Trace]:
    """The answer's gap puts a floor under the function, which certifies every earlier point too."""
    steps = np.arange(len(result.fun_path))
    with np.errstate(invalid="ignore"):
        gaps = result.fun_path - result.fun + result.gap
    yield Trace(steps, steps, result.fun_path, gaps)


def _positive(values: np.ndarray) -> np.ndarray:
    """NaN, which leaves a break in the line, for what a log scale cannot show."""
    return np.where((values > 1 / MAX_LOG_VALUE) & (values < MAX_LOG_VALUE), values, np.nan)


def regret(history: Any, ax: Any = None, *, label: str = "regret", **style: Any) -> Any:
    """Draw the regret after each round, with its bound dashed.

    Parameters
    ----------
    history : object
        The result of an expert learner's `run`, or of `online.regret`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.
    label : str, default "regret"
        The name in the legend.
    **style
        Properties of the main line, for Matplotlib.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.
    """
    values, bound = getattr(history, "regret", None), getattr(history, "bound", None)
    if values is None or np.ndim(values) != 1:
        raise InputError("regret needs a record of every round, such as the one that Hedge.run(losses) returns")
    ax = axes(ax)
    rounds = getattr(history, "rounds", np.arange(1, len(values) + 1))
    line = curve(ax, rounds, values, label, style)
    if bound is not None and np.isfinite(bound).any():
        companion_curve(line, rounds, bound, f"{plain(label)}: bound", "--")
    return finish(ax, "rounds", "regret")


def learning_curve(analysis: Any, ax: Any = None, *, label: str | None = None, **style: Any) -> Any:
    """Draw a filter's squared error, averaged over stretches of samples, with theory's prediction dashed.

    Parameters
    ----------
    analysis : object
        The result of `filters.analyze`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.
    label : str, optional
        The name in the legend. By default it is the filter's.
    **style
        Properties of the main line, for Matplotlib.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.
    """
    if not hasattr(analysis, "predicted_curve"):
        raise InputError("learning_curve needs the result of filters.analyze(filter, signal, desired)")
    name = analysis.name if label is None else label
    edges = np.unique(np.linspace(0, len(analysis.measured_curve), POINTS + 1).astype(int))
    measured, predicted = (
        _positive(np.add.reduceat(each, edges[:-1]) / np.diff(edges))
        for each in (analysis.measured_curve, analysis.predicted_curve)
    )
    ax = axes(ax)
    middles = (edges[:-1] + edges[1:] - 1) / 2
    line = curve(ax, middles, measured, name, {"linewidth": 1, "alpha": 0.7} | style)
    companion_curve(line, middles, predicted, f"{plain(name)}: theory", "--")
    least = analysis.wiener.minimum
    floors = [each.get_ydata()[0] for each in ax.lines if each.get_gid() == "least"]  # those of earlier calls
    if least not in floors and least > MIN_FLOOR * np.nanmax([0, *measured]):
        colour, title = (line.get_color(), f"{plain(name)}: ") if floors else ("black", "")
        ax.axhline(least, color=colour, linestyle=":", linewidth=1, label=f"{title}least possible", gid="least")
    ax.set_yscale("log")
    return finish(ax, "samples", "mean squared error")
