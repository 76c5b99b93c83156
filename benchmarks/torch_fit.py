"""A logistic fit on a float32 tensor: on its device, by the compiled kernels on the CPU, and by torch.optim.LBFGS.

    python benchmarks/torch_fit.py [--device cuda] [--share 0.01]

L-BFGS runs in float32 and in float64, and is stopped in hindsight, as soon as it is within 1e-6 of the optimum.
Every objective is worked out here, and every gap is checked against the lowest one found.
"""

import argparse
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

import talweg

ALPHA, TARGET, MAX_EVALUATIONS = 1e-6, 1e-6, 1000
#: Rows, columns, classes, and what the columns are like.
PROBLEMS = [
    (10_000_000, 100, 2, "independent"),
    (10_000_000, 100, 2, "correlated"),
    (10_000_000, 100, 2, "unscaled"),
    (1_000_000, 1000, 2, "correlated"),
    (1_000_000, 256, 20, "correlated"),
]


def generated(rows: int, columns: int, classes: int, kind: str, device: str) -> tuple[Tensor, Tensor]:
    """Correlated columns are the steps of a random walk. Unscaled ones are those too, off centre and in any units."""
    torch.manual_seed(0)
    X = torch.randn(rows, columns, device=device)
    scores = X @ torch.randn(columns, classes, device=device) * (2 / columns) ** 0.5
    y = (scores - torch.empty_like(scores).exponential_().log()).argmax(1)
    if kind != "independent":
        X = X.cumsum(1) / columns**0.5
    return ((X + 1) * torch.logspace(-1, 3, columns, device=device) if kind == "unscaled" else X), y


def objective(X: Tensor, y: Tensor, w: Tensor, b: Tensor) -> Tensor:
    z = X @ w.T + b
    loss = cross_entropy(z, y) if len(w) > 1 else binary_cross_entropy_with_logits(z[:, 0], y.to(z.dtype))
    return loss + ALPHA / 2 * w.square().sum()


def clock(device: torch.device) -> float:
    torch.get_device_module(device).synchronize()
    return time.perf_counter()


def talweg_fit(X: Tensor, y: Tensor) -> tuple[float, Any]:
    """The quicker of two runs, since the first compiles or loads kernels."""
    seconds = []
    for _ in range(2):
        began = clock(X.device)
        model = talweg.LinearClassifier(alpha=ALPHA).fit(X, y)
        seconds.append(clock(X.device) - began)
    return min(seconds), model


def lbfgs_fit(X: Tensor, y: Tensor, scores: int, error: Callable[[Tensor, Tensor], float]) -> tuple[float, float]:
    """Seconds to the target or to its end, without the time spent on judging it, and the least error."""
    w, b = X.new_zeros(scores, X.shape[1], requires_grad=True), X.new_zeros(scores, requires_grad=True)
    tight = {"tolerance_grad": 0, "tolerance_change": 0, "max_iter": MAX_EVALUATIONS, "max_eval": MAX_EVALUATIONS}
    optimizer = torch.optim.LBFGS([w, b], line_search_fn="strong_wolfe", **tight)
    objective(X, y, w, b).backward()
    began, least = clock(X.device), torch.inf

    def closure() -> Tensor:
        nonlocal began, least
        optimizer.zero_grad()
        (value := objective(X, y, w, b)).backward()
        paused = clock(X.device)
        least = min(least, error(w.detach(), b.detach()))
        began += clock(X.device) - paused
        if least <= TARGET:
            raise StopIteration
        return value

    with suppress(StopIteration):
        optimizer.step(closure)
    return clock(X.device) - began, least


def race(X: Tensor, y: Tensor) -> list[str]:
    wide = X.double()

    def reached(w: Any, b: Any) -> float:
        return float(objective(wide, y, *(torch.as_tensor(each).to(wide) for each in (w, b))))

    with patch("talweg.torch.rows.COMPILED", ()):  # so that on the CPU too, this column is PyTorch's arithmetic
        fits = [talweg_fit(X, y)]
    fits.append(talweg_fit(host := X.cpu(), y.cpu()))
    best = talweg.LinearClassifier(alpha=ALPHA, tol=1e-10).fit(host, y)
    optimum, cells = reached(best.coef_, best.intercept_), []
    for seconds, model in fits:
        excess, result = reached(model.coef_, model.intercept_) - optimum, model.result_
        assert result.converged and excess <= result.gap + 1e-14 * optimum, "a false certificate"
        cells.append(f"{seconds:.2f} s, {excess / optimum:.1e} ≤ {result.gap / optimum:.1e}")
    for rows in (X, wide):
        seconds, error = lbfgs_fit(rows, y, len(best.coef_), lambda w, b: reached(w, b) / optimum - 1)
        cells.append(f"{seconds:.2f} s" if error <= TARGET else f"at {error:.0e} after {seconds:.1f} s")
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--share", type=float, default=1.0, help="of the rows; all of them take 20 GB on the device")
    options = parser.parse_args()
    print(f"PyTorch {torch.__version__} on {options.device}; times, with the relative error ≤ the proved gap")
    print("| Problem | Talweg on the device | Talweg on the CPU | L-BFGS, float32 | L-BFGS, float64 |")
    print("|---|---|---|---|---|")
    for rows, columns, classes, kind in PROBLEMS:
        X, y = generated(int(rows * options.share), columns, classes, kind, options.device)
        print(f"| {len(y):,} × {columns:,}, {kind}, {classes} classes |", " | ".join(race(X, y)), "|", flush=True)


if __name__ == "__main__":
    main()
