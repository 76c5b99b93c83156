"""Print the lowest versions that pyproject.toml allows, for `make test-lowest` to install.

With no argument, those of Talweg and its extras, and then the tools of the tests. With an extra's name, its own alone.
"""

import re
import sys
import tomllib
from pathlib import Path

#: Not extras of the product.
TOOLS = {"test", "benchmarks", "lint"}
#: The oldest PyTorch is a download of gigabytes, and the oldest River asks for a later SciPy than Talweg does.
APART = {"torch", "river"}
#: The oldest Dask and River are from before pandas 3.
CONTEMPORARIES = ["pandas<3"]


def lowest(requirement: str) -> str:
    match = re.fullmatch(r"([^<>=]+)>=([\d.]+)(,<[\d.]+)?", requirement)
    if not match:
        sys.exit(f"{requirement} in pyproject.toml needs a lower bound, written as name>=1.2")
    return f"{match[1]}=={match[2]}"


def pins(extra: str | None = None) -> list[str]:
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = project["optional-dependencies"]
    if extra:
        return [lowest(each) for each in extras[extra]]
    optional = [each for name in sorted(extras.keys() - TOOLS - APART) for each in extras[name]]
    tools = [each for each in extras["test"] if not each.startswith(("talweg", *APART))]
    return [*map(lowest, project["dependencies"] + optional), *tools, *CONTEMPORARIES]


if __name__ == "__main__":
    print(*pins(*sys.argv[1:]), sep="\n")
