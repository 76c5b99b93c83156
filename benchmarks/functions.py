"""`minimize` at its defaults beside SciPy's L-BFGS-B: the calls that each needs, and the cost of an iteration.

    python benchmarks/functions.py cutest [--cache FOLDER] [--development | NAME ...]
    python benchmarks/functions.py large
    python benchmarks/functions.py million

`cutest` takes the S2MPJ edition of the CUTEst problems from optiprofiler. `large` has generated problems of 150 to
2,000 variables. A problem is solved at the first call whose value is within 1e-6 of the way from the start to the
lowest value that either solver found. Each gets 1,000 calls of the value and gradient, and L-BFGS-B is never allowed to
stop early.
"""

import argparse
import contextlib
import cProfile
import csv
import multiprocessing
import resource
import time
import warnings
import zlib
from importlib.resources import files
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import scipy.optimize
import scipy.sparse
from scipy.optimize import Bounds
from scipy.special import expit

from talweg import minimize

CALLS = 1000
#: The method was designed on these. Its last constants were chosen on half of the others and `large`'s kinds.
DEVELOPMENT = """
BEALE CLIFF DANIWOODLS DENSCHNC DENSCHNF EGGCRATE ELATVIDU FREUROTH HATFLDFLS HIMMELBCLS HIMMELBH LOGHAIRY MARATOSB
MGH09LS NONCVXU2 POWELLSQLS RAT42LS ROSENBRTU SISSER SSI TOINTGSS ZANGWIL2 CAMEL6 DEGTRID2 DIAGIQE DIAGPQE EGGCRATEB
EXPLIN HART6 HIMMELP1 HS3 HS45 LOGROS PFIT1LS PFIT4LS PSPDOC RAYBENDL TORSION4 WAYSEA1B YFIT
""".split()  # noqa: SIM905
#: The problems are slow Python, so those with more variables, bytes of source or calls in a gradient are left out.
MAX_VARIABLES, MAX_BYTES, MAX_WORK = 100, 30_000, 3000


class Spent(Exception):
    pass


def lbfgsb(fun, x0, max_iter=15_000, **given):
    options = {"ftol": 0, "gtol": 1e-10, "maxiter": max_iter}
    return scipy.optimize.minimize(fun, x0, method="L-BFGS-B", options=options, **given)


def values(solve, both, start, bounds):
    """The value at each call that the solver makes."""
    seen = []

    def counted(x):
        if len(seen) == CALLS:
            raise Spent
        value, gradient = both(x)
        seen.append(value if np.isfinite(value) else np.inf)
        return value, gradient

    with contextlib.suppress(Spent):
        solve(counted, start, jac=True, bounds=bounds)
    return np.array(seen)


def compare(problems, cache=None):
    needed = []
    for name, *problem in problems:
        saved = cache and cache / f"{name}.npy"
        theirs = np.load(saved) if saved and saved.exists() else values(lbfgsb, *problem)
        if saved:
            np.save(saved, theirs)
        runs = values(minimize, *problem), theirs
        lowest = min(run.min() for run in runs)
        goal = lowest + 1e-6 * (theirs[0] - lowest)
        needed.append([np.argmax(run <= goal) + 1 if run.min() <= goal else np.inf for run in runs])
        print(f"{name:22} Talweg {needed[-1][0]:5}  L-BFGS-B {needed[-1][1]:5}", flush=True)
    ratios = np.array([peer / own for own, peer in needed if np.isfinite(own + peer)])
    print("Of {} problems, Talweg solved {} and L-BFGS-B {}.".format(len(needed), *np.isfinite(needed).sum(axis=0)))
    print(f"Where both did, Talweg needed fewer calls on {sum(ratios > 1)} and more on {sum(ratios < 1)}.")
    print(f"L-BFGS-B needed {geometric_mean(ratios):.2f} times the calls, as a geometric mean.")


def cutest(names):
    """The named problems, or else the half of the small ones that the last constants were not chosen on."""
    from optiprofiler.problem_libs.s2mpj import s2mpj_load

    folder = files("optiprofiler.problem_libs.s2mpj")
    rows = csv.DictReader((folder / "probinfo_python.csv").read_text().splitlines())
    small = [row["problem_name"] for row in rows if row["ptype"] in "ub" and int(row["dim"]) <= MAX_VARIABLES]
    small = [name for name in small if len((folder / f"src/python_problems/{name}.py").read_bytes()) <= MAX_BYTES]
    for name in names or [name for name in small if name not in DEVELOPMENT and zlib.crc32(name.encode()) % 2]:
        problem = s2mpj_load(name)
        if names or work(problem) <= MAX_WORK:
            bounds = Bounds(problem.xl, problem.xu) if problem.ptype == "b" else None
            yield name, lambda x, p=problem: (p.fun(x), p.grad(x)), np.clip(problem.x0, problem.xl, problem.xu), bounds


def work(problem):
    """The function calls that a gradient makes, which unlike its time are the same on every machine."""
    profile = cProfile.Profile()
    profile.runcall(problem.grad, problem.x0)
    return sum(entry.callcount for entry in profile.getstats())


def chain(target, stiffness):
    """Springs between neighbours, and a weaker one from each variable to its target."""

    def both(x):
        error = x - target
        pull = stiffness * np.diff(error)
        gradient = error.copy()
        gradient[1:] += pull
        gradient[:-1] -= pull
        return error @ gradient / 2, gradient

    return both


def large():
    random = np.random.default_rng(1)

    def quadratic(matrix, right):
        return lambda x: (x @ (product := matrix @ x) / 2 - right @ x, product - right)

    def logistic(X):
        y = random.random(len(X)) < expit(X @ (random.normal(size=X.shape[1]) / X.std(axis=0)) / 5)
        return lambda w: (np.logaddexp(0, z := X @ w).sum() - z @ y + w @ w / 2, (expit(z) - y) @ X + w)

    def completion(x):
        left, right = x[:160].reshape(40, 4), x[160:].reshape(4, 30)
        error = known * (left @ right - table)
        return (np.sum(error**2) + 0.01 * x @ x) / 2, np.append(error @ right.T, left.T @ error) + 0.01 * x

    springs = chain(random.normal(size=2000), 1000)
    yield "chain", springs, random.normal(size=2000), None
    yield "chain, bounded", springs, np.zeros(2000), Bounds(-1, 1)
    line = scipy.sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(40, 40))
    membrane = quadratic(scipy.sparse.kronsum(line, line), np.full(1600, 0.01))
    yield "membrane", membrane, np.zeros(1600), None
    yield "membrane, bounded", membrane, np.zeros(1600), Bounds(0, 0.5)
    X = random.normal(size=(600, 150))
    yield "logistic, correlated", logistic(X + X @ random.normal(size=(150, 150)) / 12), np.zeros(150), None
    yield "logistic, unscaled", logistic(X * 10 ** random.uniform(-1, 1, 150)), np.zeros(150), None
    axes = np.linalg.qr(random.normal(size=(250, 250)))[0]
    matrix = axes * np.geomspace(1, 1e4, 250) @ axes.T
    yield "rotated quadratic", quadratic(matrix, matrix @ random.normal(size=250)), np.zeros(250), None
    table, known = random.normal(size=(40, 4)) @ random.normal(size=(4, 30)), random.random((40, 30)) < 0.5
    yield "matrix completion", completion, 0.3 * random.normal(size=280), None


def iteration_cost(solve, bounded, size=1_000_000):
    """The solver's own processor time, and the memory that it adds, in Linux's units."""
    both, start, inside = chain(np.random.default_rng(0).normal(size=size), 1), np.zeros(size), []
    bounds = Bounds(np.full(size, -1.0), np.full(size, 1.0)) if bounded else None

    def timed(x):
        began = time.process_time()
        answer = both(x)
        inside.append(time.process_time() - began)
        return answer

    def note(intermediate_result):
        ends.append(time.process_time() - sum(inside))

    both(start)
    ends = []
    memory, began = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    result = solve(timed, start, jac=True, bounds=bounds, max_iter=30, callback=note)
    whole = time.process_time() - began - sum(inside)
    added = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - memory) / 1024
    return (
        f"median iteration {np.median(np.diff(ends)):.2f} s, {added:.0f} MB; "
        f"whole run {whole:.1f} s, {result.nit} iterations, {result.nfev} calls, status {result.status}"
    )


def million():
    for bounded in (False, True):
        for name, solve in (("Talweg", minimize), ("L-BFGS-B", lbfgsb)):
            with multiprocessing.get_context("spawn").Pool(1) as fresh:
                print(f"{name:9}{'bounded' if bounded else 'free':8}", fresh.apply(iteration_cost, (solve, bounded)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["cutest", "large", "million"])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--development", action="store_true", help="the 40 problems that the method was designed on")
    parser.add_argument("--cache", type=Path, help="an existing folder in which to keep L-BFGS-B's runs")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    if given.part == "cutest":
        compare(cutest(DEVELOPMENT if given.development else given.names), given.cache)
    elif given.part == "large":
        compare(large())
    else:
        million()
