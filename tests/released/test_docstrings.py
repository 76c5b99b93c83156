"""Everything in docs/reference.md documents its parameters, and every example in a docstring is right."""

import doctest
import importlib
import inspect
import re
from pathlib import Path

import pytest
from write_reference import methods, sections, signature

import talweg

PACKAGE = Path(talweg.__file__).parent
WITH_EXAMPLES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE.rglob("*.py"))
    if re.search(r"^ *>>> ", path.read_text(encoding="utf-8"), re.MULTILINE)
]


def listed():
    """Each function, class and method that the reference shows with parameters."""
    for heading, entries in sections().items():
        for entry in entries:
            calls = {"": entry.thing} if entry.exported and entry.thing is not talweg.ConvergenceWarning else {}
            for member, call in (calls | methods(entry)).items():
                if signature(call) != "()":
                    yield pytest.param(call, id=f"{heading}: {entry.name}.{member}".rstrip("."))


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
