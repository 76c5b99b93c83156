"""Every call that the first release's reference allowed still works. surface.txt is that list, and never changes."""

import ast
import re
from functools import reduce
from pathlib import Path

import pytest
from write_reference import flags, members, sections, signature, subcommands

import talweg
from talweg.experts.forecaster import Forecasts
from talweg.experts.learners import History
from talweg.filters.analysis import Analysis as FilterAnalysis
from talweg.glm.diagnostics.analysis import ConvergenceAnalysis
from talweg.glm.result import AlphaSearch, Progress, Result
from talweg.maths.estimation import BiasVariance
from talweg.maths.order import Order
from talweg.tabular.model.table_model import TableModel
from talweg.tabular.stream.predicting import SavedStream
from talweg.torch.diagnostics import Sharpness, Surface

CODE = re.sub(r",\n {8}", ", ", Path(__file__).with_name("surface.txt").read_text(encoding="utf-8"))
#: An entry's first line, and its indented members.
ENTRIES = dict(re.findall(r"^(\S.*)\n((?: .*\n)*)", CODE, re.MULTILINE))
RETURNED = {
    "talweg.fit": TableModel,
    "talweg.load, of a stream": SavedStream,
    "model.result": Result,
    "result.trace[i]": Progress,
    "result.search": AlphaSearch,
    "theory.analyze": ConvergenceAnalysis,
    "theory.bias_variance": BiasVariance,
    "theory.convergence_order": Order,
    "filters.analyze": FilterAnalysis,
    "Hedge.run": History,
    "Forecaster.run": Forecasts,
    "torch.sharpness": Sharpness,
    "torch.loss_surface": Surface,
}
COMMANDS = [head for head in ENTRIES if head.startswith("talweg ")]
NAMES = [head for head in ENTRIES if not head.startswith(("talweg ", "<"))]


def parameters(text):
    """The parameters in a signature's text. Each default is kept as its source."""
    arguments = ast.parse(f"def f{text}: pass").body[0].args
    names = [each.arg for each in arguments.args]
    required = [None] * (len(names) - len(arguments.defaults))
    keywords = [each.arg for each in arguments.kwonlyargs]
    defaults = zip(names + keywords, required + arguments.defaults + arguments.kw_defaults, strict=True)
    return names, {name: value and ast.unparse(value) for name, value in defaults}, arguments.kwarg is not None


def accepts(now, released):
    """Whether every call of the released signature means the same under the present one."""
    (order, defaults, takes_any), (old_order, old_defaults, took_any) = parameters(now), parameters(released)
    return (
        order[: len(old_order)] == old_order
        and all(name in defaults and value in (None, defaults[name]) for name, value in old_defaults.items())
        and all(value is not None for name, value in defaults.items() if name not in old_defaults)
        and takes_any >= took_any
    )


@pytest.mark.parametrize(
    ("now", "expected"),
    [
        ("(a=0, b=1, d=3, *, c=2, e=4, **rest)", True),
        ("(b=1, a=0, *, c=2, **rest)", False),
        ("(a, b=5, *, c=2, **rest)", False),
        ("(a, b=1, **rest)", False),
        ("(a, b=1, *, c=2, e, **rest)", False),
        ("(a, b=1, *, c=2)", False),
    ],
)
def test_what_counts_as_a_break(now, expected):
    assert accepts(now, "(a, b=1, *, c=2, **rest)") == expected


@pytest.mark.parametrize("head", NAMES, ids=lambda head: head.partition("(")[0])
def test_a_released_name_is_still_listed_and_takes_the_same_calls(head):
    name, bracket, arguments = head.partition("(")
    thing = RETURNED.get(head.removeprefix("From ")) or reduce(getattr, name.split("."), talweg)
    (exported,) = {entry.exported for entries in sections().values() for entry in entries if entry.thing is thing}
    if bracket:
        assert accepts(signature(thing), bracket + arguments)
    for member, arguments in re.findall(r"(\w+)(\(.*?\))?(?:, |\n)", ENTRIES[head]):
        assert member in members(thing, exported)
        if arguments:
            assert accepts(signature(getattr(thing, member)), arguments)


@pytest.mark.parametrize("head", COMMANDS, ids=lambda head: head.split()[1])
def test_a_released_command_has_all_its_flags(head):
    released = re.findall(r"-[-\w]+", re.sub(r"<\w+>", lambda group: ENTRIES[group[0]], head + ENTRIES[head]))
    assert set(released) <= {flag for each in flags(subcommands()[head.split()[1]]) for flag in each.option_strings}
