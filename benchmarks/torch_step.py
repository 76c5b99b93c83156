"""One step on 10 million float32 parameters, beside PyTorch's own steps. It uses a GPU if there is one.

python benchmarks/torch_step.py [--device cpu] [--rule adam] [--foreach]

On the CPU, --foreach times the multi-tensor step that other devices get, in place of the compiled kernel.
"""

import argparse
import time
from statistics import median

import torch

from talweg import optim
from talweg.torch import Optimizer, fused

SHAPES = {
    "1 tensor": [(10_000_000,)],
    "10 layers of 1,000": [(999, 1000), (1000,)] * 10,
    "160 layers of 250": [(249, 250), (250,)] * 160,
}
RULES = {
    "adam": (optim.Adam(1e-3), torch.optim.Adam, {}),
    "momentum": (optim.SGD(1e-3, momentum=0.9), torch.optim.SGD, {"momentum": 0.9}),
    "adagrad": (optim.AdaGrad(1e-3), torch.optim.Adagrad, {}),
}
#: On a GPU, PyTorch's default is its foreach step.
PEERS = {"default": {}, "foreach": {"foreach": True}, "fused": {"fused": True}}


def compare(rule: str, shapes: list[tuple[int, ...]], device: str) -> tuple[dict[str, float], float]:
    """Median milliseconds by optimizer, taken in turns, and how far Talweg's weights end from the default's."""
    ours, theirs, settings = RULES[rule]
    peers = [peer for peer in PEERS if (rule, peer) != ("adagrad", "fused") or device == "cpu"]
    gradients = [torch.randn(shape, device=device) for shape in shapes]
    weights = {name: [torch.ones_like(g) for g in gradients] for name in ["Talweg", *peers]}
    for tensors in weights.values():
        for w, g in zip(tensors, gradients, strict=True):
            w.grad = g.clone()
    optimizers = {peer: theirs(weights[peer], lr=ours.rate, **settings, **PEERS[peer]) for peer in peers}
    optimizers["Talweg"] = Optimizer(weights["Talweg"], ours)
    times: dict[str, list[float]] = {name: [] for name in optimizers}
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
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--rule", default="adam", choices=RULES)
    parser.add_argument("--foreach", action="store_true")
    options = parser.parse_args()
    if options.foreach:
        fused.TYPES.clear()
    print(f"{options.rule}, PyTorch {torch.__version__} on {options.device}, {torch.get_num_threads()} threads")
    for row, (name, shapes) in enumerate(SHAPES.items()):
        times, apart = compare(options.rule, shapes, options.device)
        ours = times.pop("Talweg")
        if not row:
            titles = " | ".join(f"PyTorch's {peer}" for peer in times)
            print(f"| Parameters | Talweg | {titles} | Weights differ by |\n{'|---' * (len(times) + 3)}|")
        peers = " | ".join(f"{each:.1f} ms ({each / ours:.2f}×)" for each in times.values())
        print(f"| {name} | {ours:.1f} ms | {peers} | {apart:.0e} |")


if __name__ == "__main__":
    main()
