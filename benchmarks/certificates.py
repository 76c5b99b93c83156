"""Fits awkward problems in many ways, and judges each gap by an independent optimum in higher precision.

python benchmarks/certificates.py [--problems 2000] [--first 0] [--paths]

A certificate is false if the true objective at the model's coefficients, less the lowest that anything found, exceeds
the gap. There is no tolerance beyond the reference's own rounding.
"""

import argparse
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
import scipy.sparse
from awkward_problems import DELTA, POWER, QUANTILE, THETA, Awkward, draw
from high_precision import Reference

import talweg
from talweg.maths.methods.named import METHODS

#: Named methods that are run on each problem, each stopped early and late.
NAMED = 4
#: The relative error of the reference's objective.
REFERENCE_ROUNDING = 1e-17
#: A gap that is put down to rounding counts as converged only below this. The targets are of about unit size.
EXACT_FIT = 1e-13
MAX_UNCONVERGED = 0.005
#: Where a column's mean is this many times its spread, coefficients in float64 may be too coarse for the tolerance.
EXTREME_MEAN = 1e10


def fits(problem: Awkward, seed: int, layout: Any) -> Iterator[tuple[dict[str, Any], Any]]:
    """The default fit first. A method that refuses the problem gives way to the next."""
    rng = np.random.default_rng([seed, 1])
    for options in ({}, {"max_epochs": int(rng.integers(1, 6))}, {"tol": 1e-12, "max_epochs": 40}):
        yield options, problem.fit(layout, **options)
    left = NAMED
    for method in rng.permutation(list(METHODS)).tolist():
        early = {"optimizer": method, "max_epochs": int(rng.integers(1, 4))}
        late = {"optimizer": method, "max_epochs": 25, "tol": rng.choice([0.0, 1e-6])}
        try:
            yield from [(options, problem.fit(layout, **options)) for options in (early, late)]
        except talweg.InputError:
            continue
        left -= 1
        if not left:
            return


def path_ends(problem: Awkward, seed: int, layout: Any) -> Iterator[tuple[dict[str, Any], Any]]:
    """The last points of paths that end at the problem's alpha, in the form of fitted models. The default is first."""
    options, steps = dict(problem.options), np.random.default_rng([seed, 2]).choice([1, 3, 8])
    alphas = options.pop("alpha") * 1.3 ** np.arange(steps)
    options |= {"power": POWER, "quantile": QUANTILE, "delta": DELTA, "theta": THETA}
    options |= {"sample_weight": problem.weight, "offset": problem.offset, "alphas": alphas}
    for asked in ({}, {"tol": 0.1}, {"tol": 1e-10, "max_epochs": 40}):
        path = talweg.path(layout(problem.X), problem.y, problem.loss.replace("softmax", "logistic"), **options | asked)
        result = SimpleNamespace(objective=path.objectives[-1], gap=path.gaps[-1], converged=path.converged[-1])
        yield asked, SimpleNamespace(coef_=path.coefs[-1], intercept_=path.intercepts[-1], result_=result)


def judge(seed: int, layout: Any = None, paths: bool = False) -> Counter[str]:
    """Counts for one problem. By default every third problem is given as a sparse matrix."""
    problem = draw(seed)
    layout = layout or (np.asarray if seed % 3 else scipy.sparse.csr_array)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore", talweg.ConvergenceWarning)
        models = list((path_ends if paths else fits)(problem, seed, layout))
        reference = Reference(problem)
        reached = [reference.objective(model.coef_, model.intercept_) for _, model in models]
        optimum = reference.optimum()
    best = min(optimum, *reached)
    counts = Counter(problems=1, fits=len(models))
    counts["sharp references"] += optimum <= best * (1 + 1e-9) + 1e-15
    for (options, model), value in zip(models, reached, strict=True):
        result = model.result_
        counts["finite gaps"] += result.gap < np.inf
        if not value * (1 - REFERENCE_ROUNDING) - best <= result.gap:
            counts["false"] += 1
            print(f"FALSE: seed {seed}, {problem.loss}, {options}: error {value - best:.6e}, gap {result.gap:.6e}")
    if problem.options["alpha"] > 0 and "free column" not in problem.traits:
        extreme = (abs(problem.X.mean(axis=0)) > EXTREME_MEAN * problem.X.std(axis=0))[
            np.ptp(problem.X, axis=0) > 0
        ].any()
        counts.update({"penalised": 1, "extreme": int(extreme)})
        default = models[0][1].result_
        tol = 1e-4 if problem.loss in ("hinge", "quantile") else 1e-6
        if not (default.converged and default.gap <= tol * default.objective + EXACT_FIT):
            counts.update({"unconverged": 1, "extreme and unconverged": int(extreme)})
            print(f"unconverged: seed {seed}, {problem.loss}, {', '.join(problem.traits)}")
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=2000)
    parser.add_argument("--first", type=int, default=0, help="the first problem's seed")
    parser.add_argument("--paths", action="store_true", help="judge the last point of a path, and not single fits")
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.problems)
    counts = sum((judge(seed, paths=arguments.paths) for seed in seeds), Counter())
    print(f"{counts['fits']:,} fits of {counts['problems']:,} problems, {counts['finite gaps']:,} with a finite gap")
    print(f"false certificates: {counts['false']}")
    print(f"default fits unconverged at alpha >= 1e-6: {counts['unconverged']} of {counts['penalised']:,}")
    print(f"  with a mean over {EXTREME_MEAN:g} spreads: {counts['extreme and unconverged']} of {counts['extreme']:,}")
    print(f"the reference was within 1e-9 of the best fit, or below it, on {counts['sharp references']:,} problems")
    return int(counts["false"] > 0 or counts["unconverged"] >= MAX_UNCONVERGED * counts["penalised"])


if __name__ == "__main__":
    sys.exit(main())
