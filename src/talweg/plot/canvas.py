"""The look that all plots share."""

from typing import Any

from talweg.extras import extra
from talweg.wording import printable

#: Okabe and Ito's colours, which stay apart under colour blindness. Each has its own marker too.
MARKERS = {"#0072B2": "o", "#D55E00": "s", "#009E73": "^", "#CC79A7": "D", "#E69F00": "v", "#56B4E9": "P"}


def axes(ax: Any) -> Any:
    """The given axes, or those of a new figure, with the shared colours if nothing is drawn on them yet."""
    if ax is None:
        ax = extra("plot", "matplotlib.pyplot").figure(layout="constrained").add_subplot()
    if not ax.has_data():
        ax.set_prop_cycle(color=list(MARKERS))
    return ax


def plain(text: object) -> str:
    """Matplotlib reads text between dollar signs as a formula, and hides a label that begins with an underscore."""
    escaped = printable(str(text)).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def curve(ax: Any, x: Any, y: Any, label: object, style: dict[str, Any]) -> Any:
    """A run's main line, with about a dozen markers. Keywords in `style` go to Matplotlib."""
    (line,) = ax.plot(x, y, markersize=4, markevery=max(len(x) // 12, 1), label=plain(label))
    line.set_marker(MARKERS.get(line.get_color(), "o"))
    line.set(**style)
    return line


def companion_curve(line: Any, x: Any, y: Any, label: str, dashes: str) -> None:
    """A thinner line that belongs to this one, in its colour."""
    line.axes.plot(x, y, color=line.get_color(), linestyle=dashes, linewidth=1.2, label=label)


def finish(ax: Any, xlabel: str, ylabel: str) -> Any:
    """Add the labels, a grid and a legend."""
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.grid(True, alpha=0.25)
    ax.legend(loc="best", fontsize="small")
    return ax
