"""Functions of two variables, as contours."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from talweg.errors import InputError
from talweg.inputs import numbers
from talweg.plot.canvas import axes, curve, finish

#: Points along each side of the grid on which a function is evaluated.
GRID = 100
#: Contours that stay apart in a small figure.
LEVELS = 14
#: A path breaks at coordinates beyond this, which would overflow Matplotlib's transforms.
MAX_COORDINATE = 1e100
#: The first points of a diverging path that the view keeps, which are enough to show the zigzag.
DIVERGING_POINTS = 4
#: The space around the paths, as a fraction of their extent, which leaves room for the contours to show.
MARGIN = 0.15


def trajectory(fun: Callable[..., Any], paths: Any, ax: Any = None, *, limits: Any = None, **style: Any) -> Any:
    """Draw paths over the contours of a function of two variables.

    Parameters
    ----------
    fun : callable
        The function that was minimised.
    paths : object
        The result of `minimize(..., keep_path=True)` or an array of points, a list of results, or a dict of either by
        label.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.
    limits : array_like, optional
        ((left, right), (bottom, top)). By default the view leaves out what has diverged.
    **style
        Properties of the main line, for Matplotlib.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.
    """
    if not callable(fun):
        raise InputError("the first argument of trajectory must be the function that was minimised")
    if isinstance(paths, Mapping) and not hasattr(paths, "fun"):  # SciPy's results are dicts too
        named = list(paths.items())
    else:
        several = isinstance(paths, list | tuple) and all(hasattr(each, "fun") for each in paths)
        named = [(getattr(each, "method", "path"), each) for each in (paths if several else [paths])]
    if not named:
        raise InputError("there is no path to draw")
    points = [_points(each) for _, each in named]

    def height(point: Any) -> float:
        value = fun(np.array(point))
        return float(np.squeeze(value[0] if isinstance(value, tuple) else value))  # as with jac=True

    with np.errstate(all="ignore"):
        view = _view(points, height) if limits is None else numbers("limits", limits)
        if view.shape != (2, 2) or (view[:, 0] >= view[:, 1]).any():
            raise InputError(f"limits must be ((left, right), (bottom, top)), not {limits!r}")
        x, y = np.linspace(view[:, 0], view[:, 1], GRID).T
        heights = np.ma.masked_invalid([[height((a, b)) for a in x] for b in y])
    ax = axes(ax)
    if heights.count():  # levels that enclose areas in proportion to k² lie evenly apart on a bowl
        levels = np.unique(np.quantile(heights.compressed(), (np.arange(1, LEVELS) / LEVELS) ** 2))
        ax.contour(x, y, heights, levels, colors="0.75", linewidths=0.8, linestyles="solid")
    for (label, _), path in zip(named, points, strict=True):
        look = {"markevery": len(path) // 100 + 1, "markersize": 3, "linewidth": 1}
        curve(ax, path[:, 0], path[:, 1], label, look | style)
    starts = np.array([path[0] for path in points])
    ax.plot(*starts.T, color="black", marker="*", markersize=11, linestyle="", label="start")
    finish(ax, "x[0]", "x[1]").set(xlim=view[0], ylim=view[1])
    ax.grid(False)
    return ax


def _points(run: Any) -> np.ndarray:
    if hasattr(run, "fun") and not hasattr(run, "path"):
        raise InputError("the result has no path: call minimize with keep_path=True")
    try:
        path = np.array(getattr(run, "path", run), float)
    except (TypeError, ValueError):
        raise InputError("a path must be a result of minimize, or an array of points") from None
    if not path.size or not path.ndim or path.size != 2 * len(path):
        raise InputError(f"a path must hold a row of two variables for each point; its shape is {path.shape}")
    numbers("the first point", path[0])
    return np.where(abs(path) < MAX_COORDINATE, path, np.nan).reshape(-1, 2)


def _view(paths: list[np.ndarray], height: Callable[[Any], float]) -> np.ndarray:
    """Every point of a path that ends no higher than it began, and the first few of one that does not."""
    # A run that diverges ends by going back to its lowest point, so it is the one before that tells.
    kept = np.vstack([path if height(path[-2:][0]) <= height(path[0]) else path[:DIVERGING_POINTS] for path in paths])
    low, high = np.nanmin(kept, axis=0), np.nanmax(kept, axis=0)
    widths = high - low
    margin = MARGIN * np.where(widths > 0, widths, widths.max() or max(abs(high).max(), 1))
    return np.column_stack([low - margin, high + margin])


def landscape(surface: Any, ax: Any = None) -> Any:
    """Draw a loss surface as filled contours, or in relief on 3-D axes.

    Where the loss is positive and varies more than tenfold, the levels are on a log scale. NaN and infinity stay blank.

    Parameters
    ----------
    surface : object
        The result of `torch.loss_surface`, or anything whose `loss[i, j]` lies at its `x[j]` and `y[i]`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.
    """
    if not all(hasattr(surface, name) for name in ("x", "y", "loss")):
        raise InputError("landscape needs a surface with x, y and loss, such as one from talweg.torch")
    x, y = numbers("x", surface.x), numbers("y", surface.y)
    loss = np.ma.masked_invalid(np.asarray(surface.loss, float))
    if x.ndim != 1 or y.ndim != 1 or loss.shape != (len(y), len(x)) or min(loss.shape) < 2:
        raise InputError(
            f"loss must have a row for each y and a column for each x, and at least two of each; "
            f"the shapes of x, y and loss are {x.shape}, {y.shape} and {loss.shape}"
        )
    if not loss.count():
        raise InputError("the loss is NaN or infinite everywhere on this surface")
    ax = axes(ax)
    low, high = loss.min(), loss.max()
    wide = high > 10 * low > 0
    if ax.name == "3d":
        relief = (np.ma.log10(loss) if wide else loss).filled(np.nan)
        ax.plot_surface(*np.meshgrid(x, y), relief, cmap="viridis")
        ax.set_zlabel("log₁₀ loss" if wide else "loss")
    else:
        scale = {"levels": np.geomspace(low, high, LEVELS + 1), "norm": "log"} if wide else {"levels": LEVELS}
        bands = ax.contourf(x, y, loss, cmap="viridis", **scale)
        ax.figure.colorbar(bands, ax=ax, label="loss", format="%.3g" if wide else None).minorticks_off()
        if x.min() <= 0 <= x.max() and y.min() <= 0 <= y.max():
            ax.plot(0, 0, marker="*", markersize=11, color="white", markeredgecolor="black")
    ax.locator_params(nbins=4)
    ax.set(xlabel="first direction", ylabel="second direction")
    return ax
