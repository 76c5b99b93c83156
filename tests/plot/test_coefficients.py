import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import talweg
from talweg import InputError, plot

X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 4)), columns=["a", "$b$", "_c", "d"])
Y = X @ [1, 4, -3, 2]


def legend(ax):
    ax.figure.canvas.draw()
    return [text.get_text().strip() for text in ax.get_legend().get_texts()]


def test_the_first_to_enter_are_named_and_the_rest_are_drawn_too():
    path = talweg.path(X, Y, alphas=[0, *np.geomspace(10, 0.01, 15)])
    ax = plot.path(path, named=2)
    assert legend(ax) == [r"\$b\$", "_c", "2 more"] and ax.xaxis_inverted() and ax.get_xscale() == "log"
    assert_array_equal(ax.lines[0].get_xydata().T, [path.alphas[:-1], path.coefs[:-1, 1]])
    assert_array_equal([line[:, 1] for line in ax.collections[0].get_segments()], path.coefs[:-1, [3, 0]].T)
    counts = [label.get_text() for label in ax.child_axes[0].get_xticklabels()]
    assert (counts[0], counts[-1]) == ("0", "4")


def test_classes_and_an_empty_path():
    path = talweg.path(X.to_numpy(), np.array(list("xyz"))[np.digitize(Y, [-2, 2])], "logistic", alphas=3, eps=0.3)
    assert {"column 1, class x", "column 1, class z"} <= set(legend(plot.path(path)))
    assert_array_equal(plot.path(path, of_class="z").lines[0].get_ydata(), path.coefs[:, 2, 1])
    assert legend(plot.path(talweg.path(X, Y, alphas=[100, 50]))) == ["every coefficient"]
    for bad, options in [
        (path, {"of_class": "w"}),
        (path, {"named": -1}),
        (X, {}),
        (talweg.path(X, Y, alphas=[0]), {}),
    ]:
        with pytest.raises(InputError):
            plot.path(bad, **options)
