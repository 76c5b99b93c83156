"""Plain Python objects whose methods also run inside kernels."""

import os
from collections import namedtuple
from dataclasses import dataclass, fields
from functools import cache, partial
from inspect import Parameter, Signature, getattr_static, isfunction
from numbers import Real
from typing import Any, ClassVar, dataclass_transform

from talweg.compiler.cache import is_ours
from talweg.compiler.deferred import LazyModule, types, with_numba
from talweg.compiler.jit import compiled_as
from talweg.compiler.rebinding import as_written, rebinding

templates = LazyModule("numba.core.typing.templates")


@dataclass_transform(frozen_default=True)
class Component:
    """Base of losses and methods. Every subclass is a frozen dataclass of its settings.

    Kernels see a twin: a named tuple of the numeric settings, which answers to the class's own methods.
    Numba inlines those and can cache the result, which it cannot do for jitclasses or function arguments.
    """

    Twin: ClassVar[Any]
    #: The methods that are given numbers inside a kernel, and arrays outside.
    _formulas: ClassVar[tuple[str, ...]] = ()
    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True)(cls)
        names = [field.name for field in fields(cls)] + ["padding"]  # Numba drops an empty tuple as `self`
        # Numba tells named tuples apart by name and fields, so a class that is defined anew would run the old code.
        unique = cls.__name__ if is_ours(cls) else f"{cls.__name__}_{os.urandom(4).hex()}"
        cls.Twin = namedtuple(unique, names, module=cls.__module__)  # type: ignore[misc]
        cls.Twin.__qualname__ = f"{cls.__qualname__}.Twin"
        cls.Twin.original = cls
        for name, member in vars(cls).items():
            if isfunction(member) and not name.startswith("__"):
                with_numba(partial(_expose, name, as_written(member).__code__.co_argcount))
        for name in cls._formulas:
            member = getattr_static(cls, name)
            if isfunction(member) and not is_ours(member):
                setattr(cls, name, rebinding(as_written(member)))

    def twin(self) -> Any:
        """The named tuple that kernels are given. A setting that is not a number is zero in it."""
        settings = (getattr(self, field.name) for field in fields(self))
        return self.Twin(*(float(each) if isinstance(each, Real) else 0.0 for each in settings), 0.0)


@cache
def _expose(name: str, count: int) -> None:
    """Let kernels call any twin's method that has this name and this many parameters."""

    def find(self: Any, *arguments: Any) -> Any:
        method = as_written(getattr_static(getattr(self.instance_class, "original", None), name, None))
        return method if isfunction(method) and method.__code__.co_argcount == count else None

    parameters = [Parameter(f"a{k}", Parameter.POSITIONAL_OR_KEYWORD) for k in range(count)]
    find.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    compiled_as(find)(find)
    key = f"{name}/{count}"  # Numba keeps one body for each key

    template: Any = templates.make_overload_method_template(types.BaseNamedTuple, key, find, inline="never")

    @templates.infer_getattr
    class Lookup(template):
        """As `overload_method`, which would also hide the field of this name in every other named tuple."""

        def _resolve(self, kind: Any, attribute: str) -> Any:
            return super()._resolve(kind, key) if attribute == name and find(kind) else None
