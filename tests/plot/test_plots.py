import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import talweg
from talweg import InputError, experts, filters, online, optim, plot, theory

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 3))
Y = X @ [1, 2, 3] + RANDOM.normal(size=200)
GRID = np.linspace(-1, 1, 21), np.linspace(-2, 2, 11)


def bowl(w):
    return (w[0] ** 2 + 10 * w[1] ** 2) / 2


def descend(optimizer="gradient-descent", **settings):
    given = {"jac": lambda w: w * [1, 10], "keep_path": True, "max_iter": 30} | settings
    return talweg.minimize(bowl, [3.0, 1.0], optimizer=optimizer, **given)


def drawn(ax):
    ax.figure.canvas.draw()
    assert ax.get_xlabel()
    assert ax.get_ylabel()
    return {line.get_label(): line.get_xydata() for line in ax.lines}


def test_a_run_lies_under_its_gap_and_its_theorem():
    run = descend(smoothness=10, strong_convexity=1)
    error, gap, bound = (xy[:, 1] for xy in drawn(plot.convergence(run, optimum=0)).values())
    assert_array_equal(error, run.fun_path)
    assert (error <= gap).all()
    assert gap[-1] == run.gap
    assert_allclose(bound[1:], theory.strongly_convex_bound(np.arange(1, 31), 10, 1, np.sqrt(10)), rtol=0.02)


def test_the_theorem_stays_above_a_run_that_stops_far_from_the_optimum():
    run = descend(optim.GradientDescent(1e-4), smoothness=10)
    error, bound = (xy[1:, 1] for xy in drawn(plot.convergence(run, optimum=0)).values())
    assert (error <= bound).all()


def test_a_fit_shows_its_trace_and_a_bound_of_the_callers():
    model = talweg.LinearRegressor(optimizer=optim.GradientDescent(0.5)).fit(X, Y)
    epoch, passes, _, objective, gap = np.transpose(model.result_.trace)
    error, certified = drawn(plot.convergence(model)).values()
    assert_array_equal(error[:-1], np.c_[passes, objective - objective[-1]][:-1])
    assert_allclose(certified[:, 1], gap, atol=1e-15)
    lines = drawn(plot.convergence(model.result_, against="epochs", bound=lambda k: 9 / k, gap=False, label="a"))
    assert list(lines) == ["a", "a: theorem's bound"]
    assert_array_equal(lines["a: theorem's bound"][1:], np.c_[epoch[1:], 9 / epoch[1:]])


def test_a_fit_lies_under_the_theorem_that_the_manual_gives_it():
    rate = 1 / theory.analyze(X, Y, alpha=1e-4, fit_intercept=True).smoothness
    model = talweg.LinearRegressor(optimizer=optim.GradientDescent(rate)).fit(X, Y)
    D = np.linalg.norm([*model.coef_, model.intercept_])
    ax = plot.convergence(model, bound=lambda k: theory.gradient_descent_bound(k, rate, D))
    error, _, bound = (xy[1:-1, 1] for xy in drawn(ax).values())
    assert 0.001 < (error / bound).max() <= 1


def test_each_class_against_the_rest_has_its_own_line():
    model = talweg.LinearClassifier("squared_hinge").fit(X, np.digitize(Y, [-1, 1]))
    lines = drawn(plot.convergence(model, gap=False, label="fit"))
    assert list(lines) == ["fit, class 1", "fit, class 2", "fit, class 3"]
    with pytest.raises(InputError, match="no one optimum"):
        plot.convergence(model, optimum=0)


def test_runs_that_diverge_or_never_move_can_be_drawn():
    wild, still = descend(optim.GradientDescent(1e30)), descend(max_iter=0)
    for run in (wild, still):
        assert len(drawn(plot.convergence(run))["gradient-descent"]) == len(run.path)
        assert_array_equal(drawn(plot.trajectory(bowl, run))["start"], [[3, 1]])
    assert max(plot.trajectory(bowl, [descend(optim.GradientDescent(0.25), max_iter=99)]).get_ylim()) < 10


def test_runs_share_axes_in_different_colours_and_labels_stay_text():
    ax = Figure().add_subplot()
    for label in (r"$\nonsense$", "_hidden"):
        assert plot.convergence(descend(), ax, label=label, linewidth=3) is ax
    ax.figure.draw_without_rendering()
    assert [text.get_text() for text in ax.get_legend().texts] == [r"\$\nonsense\$", " _hidden"]
    first, second = ax.lines
    assert first.get_color() != second.get_color()
    assert first.get_marker() != second.get_marker()
    assert first.get_linewidth() == 3


def test_paths_lie_over_the_functions_own_contours():
    run = descend()
    ax = plot.trajectory(lambda w: (bowl(w), w), {"a": run, "b": [[0, 1], [1, 0]]}, limits=[(-4, 4), (-1, 2)])
    assert_array_equal(drawn(ax)["a"], run.path)
    assert (ax.get_xlim(), ax.get_ylim()) == ((-4, 4), (-1, 2))
    (contours,) = ax.collections
    for level, path in zip(contours.levels, contours.get_paths(), strict=True):
        assert_allclose(bowl(path.vertices.T), level, atol=0.01)


@pytest.mark.parametrize("floor", [0.001, 100, -1])
def test_a_landscape_is_lowest_where_its_loss_is(floor):
    x, y = GRID
    loss = floor + (x - 0.5) ** 2 + (y[:, None] + 1.2) ** 2
    loss[-1, 0] = np.inf
    ax = plot.landscape(SimpleNamespace(x=x, y=y, loss=loss))
    drawn(ax)
    lowest = ax.collections[0].get_paths()[0].vertices
    assert_allclose(lowest.mean(axis=0), [0.5, -1.2], atol=0.3)
    assert (np.ptp(np.diff(ax.collections[0].levels)) > 1) == (floor == 0.001)


def test_a_landscape_may_be_flat_or_in_relief():
    flat = SimpleNamespace(x=GRID[0], y=GRID[1], loss=np.ones((11, 21)))
    assert drawn(plot.landscape(flat))
    assert plot.landscape(flat, Figure().add_subplot(projection="3d")).get_zlabel() == "loss"


def test_regret_goes_on_from_the_rounds_already_played():
    h = experts.Hedge(3)
    h.update(X[:50])
    history = h.run(X[50:])
    lines = drawn(plot.regret(history))
    assert_array_equal(lines["regret"], np.c_[51:201, history.regret])
    assert_array_equal(lines["regret: bound"][:, 1], history.bound)


def test_regret_of_an_online_learner_has_a_bound_only_where_one_is_proved():
    found = online.regret(online.GradientDescent(radius=5.0), X, Y)
    lines = drawn(plot.regret(found))
    assert_array_equal(lines["regret"], np.c_[1:201, found.regret])
    assert (lines["regret"] <= lines["regret: bound"]).all()
    assert list(drawn(plot.regret(online.regret(np.zeros(200), X, Y, loss="squared")))) == ["regret"]


@pytest.mark.parametrize("rate", [0.01, 5])
def test_a_learning_curve_averages_stretches_of_samples(rate):
    found = filters.analyze(filters.LMS(3, rate), np.tile(X, (5, 1)), np.tile(Y, 5))
    lines = drawn(plot.learning_curve(found, label="LMS"))
    assert lines["LMS"][0] == pytest.approx([2, found.measured_curve[:5].mean()])
    assert lines["LMS: theory"][1] == pytest.approx([7, found.predicted_curve[5:10].mean()])


def test_each_signal_has_its_own_least_possible_error():
    ax = Figure().add_subplot()
    for label, desired in (("a", Y), ("b", Y), ("c", 3 * Y)):
        plot.learning_curve(filters.analyze(filters.LMS(3), X, desired), ax, label=label)
    floors = {name: xy[0, 1] for name, xy in drawn(ax).items() if "least" in name}
    least = np.linalg.lstsq(X, Y)[1][0] / 200
    assert floors == pytest.approx({"least possible": least, "c: least possible": 9 * least})


@pytest.mark.parametrize(
    ("call", "says"),
    [
        (lambda: plot.convergence(descend(keep_path=False)), "keep_path"),
        (lambda: plot.convergence(talweg.LinearRegressor()), "fitted model"),
        (lambda: plot.convergence(descend(), against="seconds"), "'steps'"),
        (lambda: plot.convergence(descend(), bound=3), "function"),
        (lambda: plot.convergence(descend(), optimum=[0, 0]), "one number"),
        (lambda: plot.trajectory(descend(), bowl), "first argument"),
        (lambda: plot.trajectory(bowl, descend(keep_path=False)), "keep_path"),
        (lambda: plot.trajectory(bowl, X), "two variables"),
        (lambda: plot.trajectory(bowl, []), "no path"),
        (lambda: plot.trajectory(bowl, descend(), limits=[0, 1, 0, 1]), "limits"),
        (lambda: plot.regret(experts.Hedge(2)), "every round"),
        (lambda: plot.learning_curve(filters.LMS(2)), "analyze"),
        (lambda: plot.landscape(X), "x, y and loss"),
        (lambda: plot.landscape(SimpleNamespace(x=GRID[0], y=GRID[1], loss=np.ones((21, 11)))), "row for each y"),
        (lambda: plot.landscape(SimpleNamespace(x=[0, 1], y=[0, 1], loss=np.full((2, 2), np.nan))), "everywhere"),
    ],
)
def test_bad_input_is_refused(call, says):
    with pytest.raises(InputError, match=says):
        call()


def test_it_needs_no_torch_and_says_how_to_get_matplotlib():
    code = (
        "import sys, types; sys.modules['torch'] = None; import talweg.plot\n"
        "class Absent:\n"
        "    def find_spec(name, *_):\n"
        "        if name == 'matplotlib': raise ModuleNotFoundError(name=name)\n"
        "sys.meta_path.insert(0, Absent)\n"
        "talweg.plot.regret(types.SimpleNamespace(regret=[0]))"
    )
    said = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "plot extra: pip install matplotlib" in said
