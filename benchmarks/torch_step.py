"""One Adam step on 10 million float32 parameters, beside PyTorch's default step and its fused one.

python benchmarks/torch_step.py [--device cuda]
"""

import argparse
import time
from statistics import median

import torch

from talweg import optim
from talweg.torch import Optimizer

SHAPES = {
    "1 tensor": [(10_000_000,)],
    "10 layers of 1,000": [(999, 1000), (1000,)] * 10,
    "160 layers of 250": [(249, 250), (250,)] * 160,
}
MAKERS = {
    "Talweg": lambda parameters: Optimizer(parameters, optim.Adam(rate=1e-3)),
    "default": lambda parameters: torch.optim.Adam(parameters, lr=1e-3),
    "fused": lambda parameters: torch.optim.Adam(parameters, lr=1e-3, fused=True),
}


def compare(shapes: list[tuple[int, ...]], device: str) -> tuple[dict[str, float], float]:
    """Median milliseconds by optimizer, taken in turns, and how far Talweg's weights end from the default's."""
    gradients = [torch.randn(shape, device=device) for shape in shapes]
    weights = {name: [torch.ones_like(g) for g in gradients] for name in MAKERS}
    for tensors in weights.values():
        for w, g in zip(tensors, gradients, strict=True):
            w.grad = g.clone()
    optimizers = {name: make(weights[name]) for name, make in MAKERS.items()}
    times: dict[str, list[float]] = {name: [] for name in MAKERS}
    for _ in range(5):
        for name, optimizer in optimizers.items():
            for _ in range(10):
                began = time.perf_counter()
                optimizer.step()
                torch.get_device_module(device).synchronize()
                times[name].append(1000 * (time.perf_counter() - began))
    apart = max(float((a - b).abs().max()) for a, b in zip(weights["Talweg"], weights["default"], strict=True))
    return {name: median(each) for name, each in times.items()}, apart


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    print(f"PyTorch {torch.__version__} on {device}, {torch.get_num_threads()} threads")
    print("| Parameters | Talweg | PyTorch's default | PyTorch's fused | Weights differ by |\n|---|---|---|---|---|")
    for name, shapes in SHAPES.items():
        times, apart = compare(shapes, device)
        peers = " | ".join(
            f"{times[peer]:.1f} ms ({times[peer] / times['Talweg']:.2f}×)" for peer in ("default", "fused")
        )
        print(f"| {name} | {times['Talweg']:.1f} ms | {peers} | {apart:.0e} |")


if __name__ == "__main__":
    main()
