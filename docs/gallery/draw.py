"""Run the examples in the gallery of methods.md, or those named, and save their pictures beside this file.

python docs/gallery/draw.py [NAME...]
"""

import re
import runpy
import sys
from pathlib import Path
from unittest import mock

import matplotlib.pyplot as plt
from PIL import Image

HERE = Path(__file__).parent


def shown():
    return re.findall(r"\]\(gallery/(\w+)\.png\)", HERE.with_name("methods.md").read_text(encoding="utf-8"))


def run(name):
    """The example's variables, and its figure."""
    path = str(HERE.parents[1] / "examples" / f"{name}.py")
    plt.switch_backend("agg")
    with plt.rc_context({"figure.figsize": (6.4, 4)}), mock.patch("sys.argv", [path]), mock.patch.object(plt, "show"):
        variables, figure = runpy.run_path(path, run_name="__main__"), plt.gcf()
    plt.close("all")
    return variables, figure


if __name__ == "__main__":
    for name in sys.argv[1:] or shown():
        file = HERE / f"{name}.png"
        run(name)[1].savefig(file, dpi=110)
        Image.open(file).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(file, optimize=True)
