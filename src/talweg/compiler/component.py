"""Plain Python objects whose methods also run inside kernels."""

from collections import namedtuple
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, ClassVar, dataclass_transform

from numba import types
from numba.extending import overload_method

from talweg.compiler.jit import IN_ORDER, INLINED

_exposed: set[str] = set()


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
        cls.Twin = namedtuple(cls.__name__, [field.name for field in fields(cls)], module=cls.__module__)  # type: ignore[misc]
        cls.Twin.__qualname__ = f"{cls.__qualname__}.Twin"
        cls.Twin.original = cls
        for name, member in vars(cls).items():
            if callable(member) and name[0].islower() and name not in _exposed:
                _expose(name)

    def twin(self) -> Any:
        settings = (getattr(self, field.name) for field in fields(self))
        return self.Twin(*(float(each) if isinstance(each, Real) else 0.0 for each in settings))


def _expose(name: str) -> None:
    _exposed.add(name)

    @overload_method(types.BaseNamedTuple, name, strict=False, jit_options=IN_ORDER | INLINED)
    def method(self: Any, *arguments: Any) -> Any:
        return getattr(getattr(self.instance_class, "original", None), name, None)
