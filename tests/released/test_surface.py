"""docs/reference.md pins the public surface. A release may add to that page, and may take nothing from it."""

import inspect
import re
from functools import reduce
from pathlib import Path

import pytest

import talweg
from talweg.cli.options import parser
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

PAGE = (Path(__file__).parents[2] / "docs/reference.md").read_text(encoding="utf-8")
CODE = "".join(re.findall(r"```\n(.*?)```", re.sub(r",\n {8}", ", ", PAGE), re.DOTALL))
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
MODULES = [talweg, talweg.river, talweg.torch, *filter(inspect.ismodule, (getattr(talweg, n) for n in talweg.__all__))]


def signature(thing):
    if isinstance(thing, type) and issubclass(thing, Exception):
        return ""
    kept = [each for each in inspect.signature(thing).parameters.values() if each.name != "self"]
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in kept]))


def test_every_exported_name_has_its_signature():
    names = {f"{module.__name__}.{name}": getattr(module, name) for module in MODULES for name in module.__all__}
    found = {name.removeprefix("talweg.") + signature(it) for name, it in names.items() if not inspect.ismodule(it)}
    assert found == {head for head in ENTRIES if not head.startswith(("From ", "talweg "))}


@pytest.mark.parametrize("head", [head for head in ENTRIES if ENTRIES[head] and not head.startswith("talweg ")])
def test_members(head):
    kind = RETURNED.get(head.removeprefix("From ")) or reduce(getattr, head.partition("(")[0].split("."), talweg)
    for name, arguments in re.findall(r"(\w+)(\(.*?\))?(?:, |\n)", ENTRIES[head]):
        if arguments:
            assert signature(getattr(kind, name)) == arguments
        else:
            assert hasattr(kind, name) or any(name in inspect.get_annotations(each) for each in kind.__mro__), name


def test_commands_and_flags():
    groups, listed = dict(re.findall(r"^\| `(<\w+>)` \|(.*)", PAGE, re.MULTILINE)), {}
    for entry in (head + rest for head, rest in ENTRIES.items() if head.startswith("talweg ")):
        listed[entry.split()[1]] = set(re.findall(r"-[-\w]+", re.sub(r"<\w+>", lambda name: groups[name[0]], entry)))
    (commands,) = parser()._subparsers._group_actions
    shown = {
        name: {flag for each in command._actions[1:] if each.help != "==SUPPRESS==" for flag in each.option_strings}
        for name, command in commands.choices.items()
    }
    assert shown == listed
