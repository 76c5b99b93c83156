"""Where to find the classes that pickles from an earlier release name.

A pickle holds the module and the name of each class. When a class that a public object holds is moved or renamed,
add a line to `MOVED`. A module that has gone is then made up on import. A module that remains needs one line of its
own: `__getattr__ = moved_names(__name__)`. Renamed fields belong in the class's `__setstate__`.
"""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

#: From the released name to the present one, both without "talweg.".
MOVED = {}


def moved_names(module: str) -> Callable[[str], Any]:
    """A module's `__getattr__`, which finds the classes that have left it."""

    def find(name: str) -> Any:
        present = MOVED.get(f"{module}.{name}".removeprefix("talweg."))
        if present is None:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        home, _, name = present.rpartition(".")
        return getattr(import_module(f"talweg.{home}"), name)

    return find


class MovedModules:
    """An import hook of last resort, which makes up the modules that `MOVED` names and that no longer exist."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if any(f"talweg.{old}".startswith(f"{name}.") for old in MOVED):
            return ModuleSpec(name, cls, is_package=True)  # type: ignore[arg-type]
        return None

    @staticmethod
    def create_module(spec: ModuleSpec) -> None:
        return None

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        vars(module)["__getattr__"] = moved_names(module.__name__)


def install() -> None:
    sys.meta_path.append(MovedModules)
