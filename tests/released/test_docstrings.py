"""Everything in docs/reference.md documents its parameters, and every example in a docstring is right."""

import doctest
import importlib
import inspect
import re
from functools import reduce
from pathlib import Path

import pytest
from released.test_surface import ENTRIES, RETURNED

import talweg

PACKAGE = Path(talweg.__file__).parent
WITH_EXAMPLES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE.rglob("*.py"))
    if re.search(r"^ *>>> ", path.read_text(encoding="utf-8"), re.MULTILINE)
]


def listed():
    """Each function, class and method that the reference shows with parameters."""
    for head, members in ENTRIES.items():
        if head.startswith("talweg "):
            continue
        name, _, parameters = head.partition("(")
        owner = RETURNED.get(head.removeprefix("From ")) or reduce(getattr, name.split("."), talweg)
        if parameters.strip(")"):
            yield pytest.param(owner, id=name)
        for member in re.findall(r"(\w+)\([^)]", members):
            yield pytest.param(getattr(owner, member), id=f"{name}.{member}")


def documented_parameters(docstring):
    """The names in a NumPy-style Parameters section, which ends at the next underlined heading."""
    _, *sections = re.split(r"^(\w[\w ]*)\n-{3,}$", docstring, flags=re.MULTILINE)
    body = dict(zip(sections[::2], sections[1::2], strict=True)).get("Parameters", "")
    entries = re.findall(r"^(\S.*)\n +\S", body, re.MULTILINE)  # an entry counts only with a description
    return [name.strip(" *\\") for entry in entries for name in entry.partition(":")[0].split(",")]


@pytest.mark.parametrize("thing", list(listed()))
def test_the_parameters_section_names_exactly_the_parameters(thing):
    parameters = [name for name in inspect.signature(thing).parameters if name != "self"]
    assert sorted(documented_parameters(inspect.getdoc(thing) or "")) == sorted(parameters)


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_the_examples_run(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = doctest.testmod(importlib.import_module(module))
    assert outcome.attempted
    assert not outcome.failed
