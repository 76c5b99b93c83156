"""Write docs/reference.md from the docstrings and the command's parser. Run it with `make reference`.

Whatever is in a public module's `__all__` is listed, with its members and with the class that it is annotated to
return. Only Talweg's own text is used, so the page is the same with any version of Python or of a dependency.
"""

import argparse
import inspect
import re
import textwrap
from collections.abc import Iterator
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import talweg
from talweg.cli.options import parser
from talweg.cli.spelling import flag_name
from talweg.glm.result import AlphaSearch, Progress, Result
from talweg.maths.line_search import LineSearch
from talweg.maths.methods.rule import Method
from talweg.maths.schedules import Schedule
from talweg.tabular.model.table_model import TableModel
from talweg.tabular.stream.predicting import SavedStream

PAGE = Path(__file__).parent.parent / "docs/reference.md"
WIDTH = 120
INTRODUCTION = """\
# Reference

These names, with what their docstrings and `--help` describe, are the public interface, which every later release
keeps. Anything else may change. `make reference` writes this page, and `help()` on any name says more.

An option that several names share is explained where it first appears. A class without a signature is a result, which
you do not import. In formulas, w is the parameters, g is the gradient and η is the step size, and
[the page on methods](methods.md#the-methods) defines the other symbols.
"""
#: The order of the top-level names, by section. One that is in none goes with the arrays.
TABLES = ("fit", "load", "TableRegressor", "TableClassifier", "InputError", "ConvergenceWarning")
FUNCTIONS = ("minimize", "scipy_method", "find_root")
#: The order of the modules. One that is not here comes last.
MODULES = ("online", "river", "filters", "experts", "torch", "optim", "schedules", "constraints", "losses", "theory")
#: Classes that users meet although no annotation leads to them, after the name that gives them.
RETURNED = {"fit": [TableModel], "load": [SavedStream], "LinearRegressor": [Result, Progress, AlphaSearch]}
#: Classes that also have members for Talweg's own use, with those that are public.
ONLY = {
    TableModel: "predict predict_proba predict_one predict_proba_one evaluate summary intervals effects contributions"
    " export save terms coefficients classes dispersion holdout result",
    SavedStream: "predict predict_proba predict_one predict_proba_one evaluate summary save classes measures",
    talweg.InputError: "source line column option",
    talweg.optim.Rule: "step stride automatic_rate name slots",
    talweg.losses.Loss: "value slope curvature conjugate domain name floor most_curvature",
    talweg.constraints.Constraint: "project diameter",
}
#: Objects of these kinds are only passed to Talweg, so their members are not public, but for one of a schedule's.
OPAQUE = (
    Method,
    LineSearch,
    Schedule,
    talweg.optim.Average,
    talweg.losses.Loss,
    talweg.constraints.Constraint,
    Warning,
)
#: Methods that do just what they do in any PyTorch optimizer.
HOOKS = {"add_param_group", "load_state_dict", "state_dict", "zero_grad"}
#: Options that mean the same wherever they appear, however each docstring words it.
SHARED = """alpha l1_ratio quantile theta class_weight max_epochs n_jobs random_state sample_weight interact
    keep_path ax label reader"""
#: Methods that do what they do in scikit-learn or River, and so need only their signatures.
CONVENTIONAL = re.compile(r"(fit|predict|learn|decision_function|sparsify|densify)(_log|_proba|_one|_many)*")


class Entry(NamedTuple):
    name: str
    thing: Any
    #: False for the class of a result, which users never call.
    exported: bool = True


def is_ours(thing: Any) -> bool:
    return str(getattr(thing, "__module__", "")).startswith("talweg.")


@cache
def sections() -> dict[str, list[Entry]]:
    """The public names under their headings."""
    top = {name: getattr(talweg, name) for name in talweg.__all__}
    modules = {*MODULES, *(name for name in top if inspect.ismodule(top[name]))}
    arrays = ["LinearRegressor", *sorted(top.keys() - modules - {*TABLES, *FUNCTIONS, "LinearRegressor"})]
    groups = {"Tables": (talweg, TABLES), "Arrays": (talweg, arrays), "Functions": (talweg, FUNCTIONS)}
    for name in [*MODULES, *sorted(modules - set(MODULES))]:
        module = import_module(f"talweg.{name}")
        groups[module.__name__] = module, sorted(module.__all__, key=lambda name: (name[0].islower(), name.lower()))
    found, seen = {}, set()
    for heading, (module, names) in groups.items():
        found[heading] = []
        for name in names:
            thing = getattr(module, name)
            found[heading].append(Entry(name, thing))
            for kind in [*(RETURNED.get(name, []) if module is talweg else []), *_returned(thing)]:
                if kind not in seen and kind.__name__ not in names:
                    seen.add(kind)
                    found[heading].append(Entry(kind.__name__, kind, exported=False))
    return found


def _returned(thing: Any) -> list[type]:
    """Talweg's classes that this function, or a public method of this class, is annotated to return."""
    calls = [getattr(thing, name, None) for name in members(thing)] if isinstance(thing, type) else [thing]
    kinds = [inspect.signature(call).return_annotation for call in calls if inspect.isfunction(call)]
    return [kind for kind in kinds if isinstance(kind, type) and is_ours(kind) and not issubclass(kind, OPAQUE)]


def members(kind: type, exported: bool = True) -> list[str]:
    """The names of a class's public methods and attributes, leaving out the parameters of its constructor."""
    if kind in ONLY:
        return ONLY[kind].split()
    if issubclass(kind, OPAQUE):
        return ["robbins_monro"] if issubclass(kind, Schedule) else []
    attributes = [name for names, _ in documented(kind, "Attributes") for name in names]
    names = list(attributes)
    for base in filter(is_ours, kind.__mro__):
        names += [name for name, value in vars(base).items() if is_ours(_function(value))]
        names += [*inspect.get_annotations(base), *(name for (name,), _ in _commented(base))]
    parameters = inspect.signature(kind).parameters if exported else ()
    given = {name for name in parameters if not isinstance(getattr(kind, name, None), property)} - set(attributes)
    return [name for name in dict.fromkeys(names) if name[0] != "_" and name not in given and name not in HOOKS]


def _function(member: Any) -> Any:
    """The function behind a method, a class method or a property."""
    if isinstance(member, property):
        return member.fget
    return member.func if isinstance(member, cached_property) else getattr(member, "__func__", member)


def methods(entry: Entry) -> dict[str, Any]:
    """The public members of an entry that can be called."""
    names = members(entry.thing, entry.exported) if isinstance(entry.thing, type) else []
    return {name: call for name in names if callable(call := getattr(entry.thing, name, None))}


def signature(call: Any) -> str:
    """The parameters with their defaults, and without `self` or annotations."""
    if isinstance(call, type) and issubclass(call, Warning):
        return ""
    kept = [each for each in inspect.signature(call).parameters.values() if each.name != "self"]
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in kept]))


def _docstring(thing: Any) -> str:
    return inspect.cleandoc(thing.__doc__ or "") if is_ours(thing) else ""


def summary(thing: Any) -> str:
    text = " ".join(_docstring(thing).partition("\n\n")[0].split())
    return text if not text or text.endswith(".") else text + "."


def documented(thing: Any, heading: str) -> list[tuple[list[str], str]]:
    """The names and the description of each entry in a section of a NumPy-style docstring."""
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}$", _docstring(thing), flags=re.MULTILINE)
    body = dict(zip(parts[::2], parts[1::2], strict=True)).get(heading, "")
    entries = []
    for names, kind, text in re.findall(r"^([^\s:][^:\n]*):?(.*)((?:\n +\S.*)*)", body, re.MULTILINE):
        choices = "".join(f"One of {listed}. " for listed in re.findall(r"\{(.*)\}", kind))
        entries.append(([name.strip(" *\\") for name in names.split(",")], choices + " ".join(text.split())))
    return entries


def _commented(kind: type) -> list[tuple[list[str], str]]:
    """The attributes of a class that have a `#:` comment, each with its text."""
    found = re.findall(r"((?:^ +#: .*\n)+) +(?:self\.)?(\w+)(?::| =)", inspect.getsource(kind), re.MULTILINE)
    return [([name], " ".join(comment.replace("#:", "").split())) for comment, name in found]


def _code(names: Any) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _wrapped(text: str, first: str = "", rest: str = "") -> str:
    """Wrap prose. Outside code, an asterisk as in w* would begin emphasis."""
    pieces = text.split("`")
    pieces[::2] = [re.sub(r"(?<=\w)\*+", lambda stars: r"\*" * len(stars[0]), piece) for piece in pieces[::2]]
    text = re.sub(r" ([-+>]|\d+\.) ", "\0\\1 ", "`".join(pieces))  # at the start of a line these are Markdown
    lines = textwrap.wrap(
        text, WIDTH, initial_indent=first, subsequent_indent=rest, break_long_words=False, break_on_hyphens=False
    )
    return "\n".join(lines).replace("\0", " ")


def _bullet(text: str, depth: int = 0) -> str:
    return _wrapped(text, "  " * depth + "- ", "  " * (depth + 1))


class Writer:
    """Writes entries, and remembers what it has explained so that it says nothing twice."""

    def __init__(self) -> None:
        self.said: set[Any] = set()
        #: The members and options of the present section, whose names alone identify them.
        self.named: set[str] = set()

    def is_new(self, *key: Any) -> bool:
        known = key in self.said
        self.said.add(key)
        return not known

    def section(self, entries: list[Entry]) -> Iterator[str]:
        self.named = set()
        for entry in entries:
            head = entry.name + (signature(entry.thing) if entry.exported else "")
            yield _bullet(f"**`{head}`**: {summary(entry.thing)}")
            if entry.exported:
                yield from self.options(entry.thing)
            if isinstance(entry.thing, type):
                yield from self.members(entry)

    def options(self, call: Any, depth: int = 1) -> Iterator[str]:
        """The parameters that have defaults. The summary says enough of those that are required."""
        parameters = inspect.signature(call).parameters if signature(call) else {}
        for names, text in documented(call, "Parameters"):
            required = all(
                (each := parameters[name]).default is each.empty and each.kind is not each.VAR_KEYWORD for name in names
            )
            refers = re.search(r"\b[Aa]s (for|in) (`|the estimators)", text)
            shared = set(names) <= set(SHARED.split())
            if required or refers:
                continue
            if [name for name in names if self.is_new(name, "" if shared else text)]:
                yield _bullet(f"{_code(names)}: {text}", depth)

    def members(self, entry: Entry) -> Iterator[str]:
        kind, calls = entry.thing, methods(entry)
        described = documented(kind, "Attributes") + ([] if entry.exported else documented(kind, "Parameters"))
        described += [each for base in filter(is_ours, kind.__mro__) for each in _commented(base)]
        left, plain = members(kind, entry.exported), []
        while left:
            name = left[0]
            names, text = next((each for each in described if name in each[0]), ([name], ""))
            left = [each for each in left if each not in names]
            text = text or summary(_function(inspect.getattr_static(kind, name, None)))
            heads = [f".{each}{signature(calls[each]) if each in calls else ''}" for each in names]
            options = list(self.options(calls[name], 2)) if name in calls and name not in self.named else []
            if text and (options or not (name in self.named or CONVENTIONAL.fullmatch(name))):
                yield _bullet(f"{_code(heads)}: {text}", 1)
                yield from options
            else:
                plain += heads
            self.named.update(names)
        if plain:
            yield _bullet(_code(plain), 1)


def flags(group: Any) -> list[argparse.Action]:
    """The flags that `--help` shows for a command or for one of its groups, leaving out `--help` itself."""
    actions = getattr(group, "_group_actions", group._actions)
    return [each for each in actions if each.option_strings and each.help != argparse.SUPPRESS and each.dest != "help"]


@cache
def subcommands() -> dict[str, argparse.ArgumentParser]:
    """Each command's parser, with `fit` first."""
    (action,) = parser()._subparsers._group_actions
    return {"fit": action.choices["fit"], **action.choices}


def commands() -> Iterator[str]:
    """Each command with its flags. A flag for an option of `talweg.fit` is explained there."""
    fit = subcommands()["fit"]
    options = {flag_name(name) for name in inspect.signature(talweg.fit).parameters}
    said = {(each.option_strings[-1], each.help) for each in flags(fit) if each.option_strings[-1] in options}
    groups = {group.title: {each.option_strings[-1] for each in flags(group)} for group in fit._action_groups[2:]}
    yield "A flag that is not explained here is the option of `talweg.fit` with that name. `--threads` is `n_jobs`.\n"
    for command in subcommands().values():
        yield _bullet(f"**`{command.usage % {'prog': command.prog}}`**: {command.description}")
        plain = []
        for group in command._action_groups:
            known = []
            for each in flags(group):
                if (key := (each.option_strings[-1], each.help)) in said:
                    known += each.option_strings
                    continue
                said.add(key)
                value = each.metavar or "|".join(each.choices or ())
                yield _bullet(f"`{', '.join(each.option_strings)} {value}".strip() + f"`: {each.help % ()}", 1)
            own = {each.option_strings[-1] for each in flags(group)}
            if command is not fit and own and own <= groups.get(group.title, set()):
                missing = sorted(groups[group.title] - own)
                plain.append(f'the group "{group.title}"' + (f" without {_code(missing)}" if missing else ""))
            elif group.title in groups and own:
                yield _bullet(f'The group "{group.title}": {_code(known) or "the flags just above"}', 1)
            elif known:
                plain.append(_code(known))
        if plain:
            yield _bullet(f"Also {'; '.join(plain)}", 1)


def page() -> str:
    """The text of the reference."""
    writer, lines = Writer(), [INTRODUCTION]
    for heading, entries in sections().items():
        lines += [f"## {heading}\n", *writer.section(entries), ""]
    return "\n".join([*lines, "## Commands\n", *commands(), ""])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
