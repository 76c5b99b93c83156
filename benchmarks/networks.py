"""Networks trained with no rate, against AdamW at its best rate in hindsight. Then the cost of a step.

python benchmarks/networks.py [seen] [unseen] [cost] [JOB ...] [--past] [--seeds 1] [--cache FILE]

Every run of a job has the same start, batches and number of steps. AdamW gets a warm-up and a cosine decay, and its
rate moves by factors of about 3 until both neighbours are worse. A figure is Talweg's held-out loss over that AdamW's.
"""

import argparse
import json
import math
import time
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from pathlib import Path
from statistics import fmean, geometric_mean, median

import torch
from network_jobs import SEEN, UNSEEN, Job

import talweg.torch
from talweg.maths.methods.whitening import MAX_INTERVAL

RATES = (1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 0.1, 0.3, 1.0, 3.0)
#: What Talweg is told of a run's length.
PLANS: dict[str, Callable[[int], int | None]] = {
    "With steps": lambda steps: steps,
    "Without": lambda _: None,
}
LAYER = [(1536, 512), (1536,), (512, 512), (2048, 512), (2048,), (512, 2048), *[(512,)] * 6]
SHAPES = {
    "3 layers of 64": [(64, 64), (64,)] * 3,
    "4 transformer layers of 512": LAYER * 4,
    "4,096 × 4,096": [(4096, 4096)],
    "Embedding, 50,000 × 256": [(50_000, 256)],
}


def held_out_loss(job: Job, seed: int, rate: float | None = None, plan: int | None = None) -> float:
    """After training by AdamW at the rate, or by Talweg if there is none."""
    torch.manual_seed(seed)
    net, order = job.make(), torch.randperm(len(job.X))
    test, train = order[: len(order) // 5], order[len(order) // 5 :]
    batches, scheduler = train[torch.randint(len(train), (job.steps, job.batch))], None
    if rate is None:
        optimizer = talweg.torch.Optimizer(net.parameters(), steps=plan)
    else:
        optimizer = torch.optim.AdamW(net.parameters(), rate, weight_decay=0.0, fused=True)
        scheduler = torch.optim.lr_scheduler.OneCycleLR(
            optimizer, rate, job.steps, pct_start=0.05, cycle_momentum=False
        )
    for rows in batches:
        optimizer.zero_grad()
        job.loss(net(job.X[rows]), job.y[rows]).backward()
        optimizer.step()
        if scheduler:
            scheduler.step()
    with torch.no_grad():
        return float(job.loss(net.eval()(job.X[test]), job.y[test]).nan_to_num(math.inf))


def tuned(name: str, job: Job, seeds: range, cache: Path | None) -> tuple[float, float]:
    """AdamW's best rate, and its mean loss there."""
    known = json.loads(cache.read_text()) if cache and cache.exists() else {}

    def loss(place: int) -> float:
        keys = {seed: f"{name} {seed} {RATES[place]}" for seed in seeds}
        known.update({key: held_out_loss(job, seed, RATES[place]) for seed, key in keys.items() if key not in known})
        return fmean(known[key] for key in keys.values())

    place, best = None, RATES.index(1e-2)
    while place != best:
        place, best = best, min(range(max(best - 1, 0), min(best + 2, len(RATES))), key=loss)
    if cache:
        cache.write_text(json.dumps(known))
    return RATES[best], loss(best)


def compare(jobs: tuple[Callable[[], Job], ...], seeds: range, cache: Path | None) -> None:
    print(f"| Job | AdamW's rate | Its loss | {' | '.join(PLANS)} |\n|---{'|--:' * (len(PLANS) + 2)}|")
    rows = []
    for make in jobs:
        torch.manual_seed(0)
        job = make()
        rate, best = tuned(make.__name__, job, seeds, cache)
        plans = [plan(job.steps) for plan in PLANS.values()]
        rows.append([fmean(held_out_loss(job, seed, plan=plan) for seed in seeds) / best for plan in plans])
        print(f"| {make.__name__} | {rate} | {best:.4g} | {' | '.join(f'{x:.3f}' for x in rows[-1])} |", flush=True)
    for title, summary in [("Geometric mean", geometric_mean), ("Median", median), ("Worst", max)]:
        print(f"| {title} | | | {' | '.join(f'{summary(column):.3f}' for column in zip(*rows, strict=True))} |")


def cost(make: Callable[..., torch.optim.Optimizer], shapes: list[tuple[int, ...]], device: str) -> str:
    """The mean time of a step late in a run, and the state's and the peak's memory over the weights'."""
    weights = [0.02 * torch.randn(shape, device=device) for shape in shapes]
    for w in weights:
        w.grad = torch.randn_like(w)
    optimizer, size = make(weights), sum(w.nbytes for w in weights)
    with torch.profiler.profile(profile_memory=True) as profile:
        optimizer.step()
    events = [each for each in profile.profiler.kineto_results.events() if each.name() == "[memory]"]
    peak = max(accumulate(each.nbytes() for each in sorted(events, key=lambda each: each.start_ns())))
    state = sum(each.nbytes for own in optimizer.state.values() for each in own.values() if torch.is_tensor(each))
    if isinstance(optimizer, talweg.torch.Optimizer):
        for own in optimizer.state.values():
            own["step"] = 50 * MAX_INTERVAL - 1  # the next step updates the eigenvectors, as one in MAX_INTERVAL does
    times = []
    for _ in range(4 if size > 1e6 else MAX_INTERVAL):
        began = time.perf_counter()
        optimizer.step()
        torch.get_device_module(device).synchronize()
        times.append(1000 * (time.perf_counter() - began))
    mean = (times[0] + (MAX_INTERVAL - 1) * median(times[1:])) / MAX_INTERVAL
    return f"{mean:.1f} ms | {state / size:.1f} | {peak / size:.1f}"


def main() -> None:
    sets = {"seen": SEEN, "unseen": UNSEEN} | {job.__name__: (job,) for job in SEEN + UNSEEN}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["seen", "unseen", "cost"])
    parser.add_argument("--past", action="store_true", help="also run for twice the planned number of steps")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--cache", type=Path, help="a file that keeps AdamW's losses between runs")
    parser.add_argument("--device", default="cpu", help="for the cost of a step")
    options = parser.parse_args()
    if options.past:
        PLANS["Past the plan"] = lambda steps: steps // 2
    torch.set_num_threads(1)
    for part in options.parts:
        if part != "cost":
            compare(sets[part], range(options.seeds), options.cache)
            continue
        print(f"| Weights | Talweg | State | Peak | AdamW | State | Peak |\n|---{'|--:' * 6}|")
        for name, shapes in SHAPES.items():
            both = (partial(talweg.torch.Optimizer, steps=1000), torch.optim.AdamW)
            print(f"| {name} | {' | '.join(cost(make, shapes, options.device) for make in both)} |", flush=True)


if __name__ == "__main__":
    main()
