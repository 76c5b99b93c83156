"""What is stored, and what is asked of it afterwards. Each module has a dict `CASES`, by name.

Cases use the public interface alone. A recorded case is never changed: add a new one instead.
"""

import inspect
import json
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

from released.inputs import FOLDER as INPUTS
from released.records import Prose

import talweg

FOLDER = INPUTS.parent
GROUPS = ("tables", "streams", "online", "estimators", "signals", "methods", "pytorch")


class Case(NamedTuple):
    #: Builds the object. Only the release that records the case calls it.
    make: Callable[[], Any]
    #: What the object holds, predicts and does next, in values that `records.recorded` takes. It may change the object.
    behaviour: Callable[[Any], Any]
    #: How it is stored: ".pickle", ".talweg" by `save`, and ".pt" for an optimiser's `state_dict`.
    suffixes: tuple[str, ...] = (".pickle",)


def cases(group):
    return import_module(f"released.cases.{group}").CASES


def expected(group):
    return json.loads((FOLDER / group / "expected.json").read_text(encoding="utf-8"))


def stored(suffix):
    """The group and name of every recorded case that has such a file."""
    return [(group, name) for group in GROUPS for name in expected(group) if suffix in cases(group)[name].suffixes]


def members(thing, names):
    return {name: getattr(thing, name) for name in names.split()}


def refused_or(call, *arguments, **options):
    try:
        return call(*arguments, **options)
    except talweg.InputError:
        return "refused"


def settings(thing):
    """A method, a schedule or the like as its class's name and its arguments. A plain value is returned as it is."""
    if not type(thing).__module__.startswith(("talweg", "released")):
        return thing
    names = inspect.signature(type(thing)).parameters
    return {"class": type(thing).__name__} | {name: settings(getattr(thing, name)) for name in names}


def progress_fields(entry):
    return members(entry, "epoch passes seconds objective gap")


def search_fields(search):
    return search and members(search, "alpha alphas losses folds passes seconds")


def result_fields(result):
    """Of a stored result. Its passes and seconds are data that was stored, and not work that is done again."""
    return members(result, "objective gap converged status method passes seconds") | {
        "message": Prose(result.message),
        "reason": Prose(result.reason),
        "has a message and a reason": bool(result.message and result.reason),
        "epochs": [entry.epoch for entry in result.trace],
        "ends of the trace": [progress_fields(entry) for entry in (*result.trace[:1], *result.trace[-1:])],
        "search": search_fields(result.search),
    }
