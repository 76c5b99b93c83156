"""Coefficients along a path of penalties."""

from typing import Any

import numpy as np

from talweg.errors import InputError
from talweg.extras import extra
from talweg.glm.paths.result import PenaltyPath
from talweg.inputs import check_count
from talweg.plot.canvas import MARKERS, axes, curve, finish

#: The colour of the lines that have no name, and how many counts of columns stand along the top.
UNNAMED, COUNTS = "#b0b0b0", 8
#: A longer legend would hide the picture.
MAX_NAMED = 50


def path(path: Any, ax: Any = None, *, named: int = len(MARKERS), of_class: Any = None, **style: Any) -> Any:
    """Draw each coefficient against alpha, which falls to the right, with the number of columns in use along the top.

    Parameters
    ----------
    path : PenaltyPath
        The result of `talweg.path`. An alpha of zero has no place on the log scale, and is left out.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.
    named : int, default 6
        How many coefficients get a colour and a name. They are the first to leave zero, and the others are grey.
    of_class : label, optional
        With more than two classes, the one whose coefficients are drawn. By default all are.
    **style
        Properties of the named lines, for Matplotlib.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.
    """
    if not isinstance(path, PenaltyPath):
        raise InputError(f"plot.path needs the result of talweg.path, not this {type(path).__name__}")
    check_count("named", named, 0, MAX_NAMED)
    shown = path.alphas > 0
    if not shown.any():
        raise InputError("the path has no alpha above zero, so there is nothing to draw on a log scale")
    alphas, coefs, classes = path.alphas[shown], *_of_class(path, of_class)
    coefs = coefs[shown]
    score, column = np.nonzero(coefs.any(axis=0))
    lines = coefs[:, score, column]
    order = np.lexsort((-np.abs(lines[-1]), (lines != 0).argmax(axis=0)))
    ax = axes(ax)
    ax.set_xscale("log")
    for k in order[:named]:
        name = f"column {column[k]}" if path.feature_names is None else path.feature_names[column[k]]
        curve(ax, alphas, lines[:, k], f"{name}, class {classes[score[k]]}" if len(classes) > 1 else name, style)
    if len(others := order[named:]):
        segments = np.stack(np.broadcast_arrays(alphas, lines[:, others].T), axis=-1)
        collection = extra("plot", "matplotlib.collections").LineCollection
        ax.add_collection(collection(segments, colors=UNNAMED, linewidths=0.6, zorder=1, label=f"{len(others):,} more"))
    if not len(order):
        ax.plot(alphas, 0 * alphas, color=UNNAMED, label="every coefficient")
    ax.autoscale_view()
    ax.xaxis.set_inverted(True)
    places = np.unique(np.linspace(0, len(alphas) - 1, COUNTS).round().astype(int))
    top = ax.secondary_xaxis("top")
    top.set_xticks(alphas[places], [f"{count:,}" for count in coefs[places].any(axis=1).sum(axis=1)])
    top.set_xticks([], minor=True)
    top.set_xlabel("columns in use")
    return finish(ax, "alpha, the strength of the penalty", "coefficient")


def _of_class(path: PenaltyPath, label: Any) -> tuple[np.ndarray, list[Any]]:
    """The coefficients by alpha, score and column, and the scores' classes."""
    if path.coefs.ndim == 2 or path.classes is None:
        if label is not None:
            raise InputError("of_class needs a path with more than two classes")
        return path.coefs[:, None], []
    classes = path.classes.tolist()
    if label is None:
        return path.coefs, classes
    if label not in classes:
        raise InputError(f"of_class must be one of the classes {classes}, not {label!r}")
    return path.coefs[:, [classes.index(label)]], [label]
