"""Plain Python objects whose methods also run inside kernels."""

from collections import namedtuple
from dataclasses import dataclass, fields
from functools import cache
from inspect import Parameter, Signature, isfunction
from numbers import Real
from typing import Any, ClassVar, dataclass_transform

from numba import types
from numba.extending import overload_method

from talweg.compiler.jit import IN_ORDER, INLINED


@dataclass_transform(frozen_default=True)
class Component:
    """Base of losses and methods. Every subclass is a frozen dataclass of its settings.

    Kernels see a twin: a named tuple of the numeric settings, which answers to the class's own methods.
    Numba inlines those and can cache the result, which it cannot do for jitclasses or function arguments.
    """

    Twin: ClassVar[Any]
    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True)(cls)
        names = [field.name for field in fields(cls)] + ["padding"]  # Numba drops an empty tuple as `self`
        cls.Twin = namedtuple(cls.__name__, names, module=cls.__module__)  # type: ignore[misc]
        cls.Twin.__qualname__ = f"{cls.__qualname__}.Twin"
        cls.Twin.original = cls
        for name, member in vars(cls).items():
            if isfunction(member) and not name.startswith("__"):
                _expose(name, member.__code__.co_argcount)

    def twin(self) -> Any:
        settings = (getattr(self, field.name) for field in fields(self))
        return self.Twin(*(float(each) if isinstance(each, Real) else 0.0 for each in settings), 0.0)


@cache
def _expose(name: str, count: int) -> None:
    """Let kernels call any twin's method that has this name and this many parameters."""

    def find(self: Any, *arguments: Any) -> Any:
        return getattr(getattr(self.instance_class, "original", None), name, None)

    parameters = [Parameter(f"a{k}", Parameter.POSITIONAL_OR_KEYWORD) for k in range(count)]
    find.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    overload_method(types.BaseNamedTuple, name, strict=False, jit_options=IN_ORDER | INLINED)(find)
