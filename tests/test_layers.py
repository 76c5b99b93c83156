"""Imports point down the table in docs/architecture.md, form no circle, and keep each extra in its own modules."""

import ast
import re
from collections import Counter, defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "src" / "talweg"
LAYERS = (ROOT / "docs/architecture.md").read_text(encoding="utf-8").partition("| Layer |")[2].partition("\n\n")[0]
ORDER = re.findall(r"`(\w+)(?:/|\.py)`", "".join(re.findall(r"^\|[^|]*\|([^|]*)\|", LAYERS, re.MULTILINE)))
HOMES = {"torch": {"torch"}, "sklearn": {"estimators", "table_estimators"}, "pandas": set(), "polars": set()}
MODULES = {
    tuple(part for part in path.relative_to(PACKAGE).with_suffix("").parts if part != "__init__"): ast.parse(
        path.read_text(encoding="utf-8")
    )
    for path in sorted(PACKAGE.rglob("*.py"))
}
#: Released names, which are told apart by their public modules.
PUBLIC_TWICE = {"Classifier", "Regressor", "GradientDescent"}


def imports(module):
    """Every import, also those inside a function or under TYPE_CHECKING."""
    for node in ast.walk(MODULES[module]):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{module} has a relative import"
            above = node.module.split(".") if isinstance(node, ast.ImportFrom) else []
            yield from ((*above, *alias.name.split(".")) for alias in node.names)


def own_imports(module):
    for top, *rest in imports(module):
        if top == "talweg":
            yield next(tuple(rest[:end]) for end in range(len(rest), -1, -1) if tuple(rest[:end]) in MODULES)


def test_the_table_places_everything_once():
    assert sorted(ORDER) == sorted({module[0] for module in MODULES if module} - {"__main__"})


@pytest.mark.parametrize("part", ORDER)
def test_imports_point_down(part):
    for module in (module for module in MODULES if module[:1] == (part,)):
        for imported in own_imports(module):
            assert imported and imported[0] in ORDER[ORDER.index(part) :], f"{module} imports {imported}"
        for top, *_ in imports(module):
            assert part in HOMES.get(top, {part}), f"{module} imports {top}"


@pytest.mark.parametrize("package", sorted({module[:-1] for module in MODULES if len(module) > 1}), ids=".".join)
def test_the_parts_of_a_package_form_no_circle(package):
    """Its parts are its modules, its subpackages taken whole, and its __init__."""
    depth, graph = len(package), defaultdict(set)
    for module in (module for module in MODULES if module[:depth] == package):
        for imported in own_imports(module):
            if imported[:depth] == package and imported[: depth + 1] != module[: depth + 1]:
                graph[module[: depth + 1]].add(imported[: depth + 1])
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        pytest.fail(" <- ".join(map(".".join, error.args[1])))


def test_no_folder_is_crowded():
    sizes = Counter(path.parent for path in PACKAGE.rglob("*.py") if not path.name.startswith("__"))
    assert {folder: size for folder, size in sizes.items() if size > 20} == {}


def test_a_class_name_means_one_thing():
    homes = defaultdict(list)
    for module, tree in MODULES.items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef) and node.name not in PUBLIC_TWICE:
                homes[node.name].append(".".join(module))
    assert {name: found for name, found in homes.items() if len(found) > 1} == {}
