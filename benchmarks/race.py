"""Time to within 1e-6 of the optimum: Talweg's defaults, certificate included, beside each peer tuned in hindsight.

    python benchmarks/race.py [LIBSVM_FILE | TABLE.csv:TARGET]...

It rewrites the table and the plot of docs/performance.md.
"""

import argparse
import os
import platform
import time
import warnings
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from matplotlib.figure import Figure
from race_peers import peers
from race_problems import GENERATED, Problem, from_file

import talweg

TARGET = 1e-6
DOCS = Path(__file__).parent.parent / "docs"
BEGIN, END = "<!-- race -->\n", "<!-- /race -->"
#: Seconds and relative error at each setting tried, by solver.
Curves = dict[str, list[tuple[float, float]]]


def timed(call: Callable[..., object], *arguments: object) -> tuple[float, object]:
    began = time.perf_counter()
    model = call(*arguments)
    return time.perf_counter() - began, model


def race(problem: Problem, patience: float) -> Curves:
    def ours(tol: float | None) -> object:
        kind = talweg.LinearClassifier if problem.classes else talweg.LinearRegressor
        options = {"alpha": problem.alpha, "l1_ratio": problem.l1_ratio, "fit_intercept": problem.intercept}
        return kind(problem.loss, tol=tol, **options).fit(problem.X, problem.y)

    optimum = problem.objective(ours(1e-11))

    def error(model: object) -> float:
        return problem.objective(model) / optimum - 1

    curves: Curves = {"Talweg": []}
    for tol in (1e-2, 1e-4, None):
        seconds, model = min((timed(ours, tol) for _ in range(2)), key=lambda run: run[0])
        assert model.result_.converged and error(model) * optimum <= model.result_.gap + 1e-11 * optimum
        curves["Talweg"].append((seconds, error(model)))
    for name, run, settings in peers(problem):
        curve = curves[name] = []
        for setting in settings:
            seconds, model = timed(run, setting)
            reached = error(model)
            assert reached > -1e-9, f"{name} went below the certified optimum"
            limit = min([patience, *(finish(each) for other, each in curves.items() if other not in ("Talweg", name))])
            if reached <= TARGET or seconds > limit:  # a run that decides anything may have been noise, or compilation
                seconds = min(seconds, timed(run, setting)[0])
            curve.append((seconds, reached))
            if reached <= TARGET or seconds > limit:  # tighter settings only take longer
                break
    return curves


def finish(curve: list[tuple[float, float]]) -> float:
    return curve[-1][0] if curve[-1][1] <= TARGET else np.inf


def table(results: dict[str, tuple[str, Curves]]) -> str:
    lines = ["| Problem | Shape | Talweg | Fastest peer | Its time | Speed-up |", "|---|---|--:|---|--:|--:|"]
    ratios = []
    for name, (shape, curves) in results.items():
        ours, rivals = finish(curves["Talweg"]), {key: finish(each) for key, each in curves.items() if key != "Talweg"}
        best = min(rivals, key=rivals.get)
        verdict = "none got there | |"
        if np.isfinite(rivals[best]):
            ratios.append(rivals[best] / ours)
            verdict = f"{best} | {rivals[best]:.3f} s | {ratios[-1]:.1f}×"
        lines.append(f"| {name} | {shape} | {ours:.3f} s | {verdict} |")
    versions = ", ".join(f"{name} {version(name)}" for name in ("scikit-learn", "numba", "numpy"))
    machine = f"{os.cpu_count()} cores of {processor()}, Python {platform.python_version()}, {versions}"
    return "\n".join([*lines, "", f"Geometric mean {geometric_mean(ratios):.1f}×. Measured on {machine}.", ""])


def processor() -> str:
    facts = Path("/proc/cpuinfo").read_text().splitlines() if platform.system() == "Linux" else []
    return next((line.partition(": ")[2] for line in facts if line.startswith("model name")), platform.machine())


def plot(results: dict[str, tuple[str, Curves]], path: Path) -> None:
    rows = -(-len(results) // 4)
    figure = Figure(figsize=(12, 2.7 * rows + 0.8), layout="constrained")
    names = list(dict.fromkeys(name for _, curves in results.values() for name in curves))
    colours = ["#E69F00", "#56B4E9", "#009E73", "#0072B2", "#D55E00", "#CC79A7", "#999999"]
    handles = {}
    for place, (title, (_, curves)) in enumerate(results.items(), 1):
        axes = figure.add_subplot(rows, 4, place, title=title, xscale="log", yscale="log", ylim=(3e-11, 3))
        axes.set(xlabel="seconds", ylabel="error / optimum" if place % 4 == 1 else None)
        axes.axhline(TARGET, color="#999999", linewidth=0.7, linestyle=":")
        axes.tick_params(which="minor", labelbottom=False)
        for name, curve in curves.items():
            seconds, errors = zip(*curve, strict=True)
            k = names.index(name)
            style = {
                "color": colours[(k - 1) % 7] if k else "black",
                "marker": "os^vD<>PX*hp"[k % 12],
                "markersize": 4,
                "linewidth": 1,
            }
            (handles[name],) = axes.plot(seconds, np.maximum(errors, 1e-10), **style)
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=6, frameon=False)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="*")
    parser.add_argument("--rows", type=int, default=300_000, help="rows of the tallest generated problems")
    parser.add_argument("--patience", type=float, default=5.0, help="seconds past which a peer is not tightened")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    makers = {
        name: lambda make=make: make(np.random.default_rng(0), arguments.rows) for name, make in GENERATED.items()
    }
    makers |= {Path(each).name.partition(".")[0]: lambda each=each: from_file(each) for each in arguments.files}
    results = {}
    for name, make in makers.items():
        problem = make()
        results[name] = "{:,} × {:,}".format(*problem.X.shape), race(problem, arguments.patience)
        print(name, {key: round(finish(curve), 3) for key, curve in results[name][1].items()}, flush=True)
    page = DOCS / "performance.md"
    before, _, rest = page.read_text(encoding="utf-8").partition(BEGIN)
    page.write_text(before + BEGIN + table(results) + rest[rest.index(END) :], encoding="utf-8")
    plot(results, DOCS / "race.png")
    print(table(results))


if __name__ == "__main__":
    main()
