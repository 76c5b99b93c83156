"""Imports point down the table in docs/architecture.md, and each extra stays in its own modules."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "src" / "talweg"
TABLE = re.findall(r"^\|[^|]*\|([^|]*)\|", (ROOT / "docs/architecture.md").read_text(encoding="utf-8"), re.MULTILINE)
ORDER = re.findall(r"`(\w+)(?:/|\.py)`", "".join(TABLE))
HOMES = {"torch": {"torch"}, "sklearn": {"estimators", "dask_arrays"}, "pandas": set(), "polars": set()}


def imports(part):
    for path in [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                above = node.module.split(".") if isinstance(node, ast.ImportFrom) else []
                yield from ((path.name, [*above, *alias.name.split(".")]) for alias in node.names)


def test_the_table_places_everything_once():
    assert sorted(ORDER) == sorted(path.stem for path in PACKAGE.glob("[a-z]*") if path.name != "py.typed")


@pytest.mark.parametrize("part", ORDER)
def test_imports_point_down(part):
    allowed = [*ORDER[ORDER.index(part) :], "__version__"]
    for file, (top, *rest) in imports(part):
        assert top != "talweg" or rest[0] in allowed, file
        assert part in HOMES.get(top, {part}), file
