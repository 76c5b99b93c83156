"""Dataclasses to a model file's JSON, and back. What is built is decided by type annotations, never by the file."""

import math
import os
from collections.abc import Hashable
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np

from talweg.errors import InputError
from talweg.saving import components, container
from talweg.saving.components import ComponentValue
from talweg.saving.container import ModelFile, UnknownNameError

T = TypeVar("T")
Arrays = dict[str, np.ndarray]
#: What a component's parameter may be. A float's annotation admits integers and truth values too.
ComponentParameter = float | str | None | ComponentValue
#: JSON has no such numbers, so each is written as an object.
NON_FINITE = [{"float": "inf"}, {"float": "-inf"}, {"float": "nan"}]


def save(path: str | os.PathLike[str], kind: str, description: Any, arrays: Arrays) -> None:
    """Write a model file, unless `restore` would refuse it.

    Parameters
    ----------
    path : str or path
        Where to write it.
    kind : str
        Which sort of model it holds.
    description : dataclass
        All of the model but `arrays`. See `decode` for the types that its fields may have.
    arrays : dict of str to ndarray
        The arrays that have names of their own.
    """
    parts: Arrays = {}
    try:
        encoded = encode(description, parts)
        decode(type(description), encoded, parts)
    except ValueError as error:
        raise InputError(f"the model cannot be saved: {error}. To store it, use pickle") from None
    container.write(path, kind, encoded, arrays | parts)


def restore(description: type[T], file: ModelFile) -> T:
    """The dataclass of this type that `save` wrote to the file. Raises `InputError` if the file has no such thing."""
    with container.damage_reported(file.name):
        return decode(description, file.description, file.arrays)


def encode(value: Any, arrays: Arrays) -> Any:
    """The value in JSON's types. An array in it is added to `arrays`, and its name there takes its place."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"float": str(value)}
    if isinstance(value, tuple | list):
        return list(value) if _is_all_text(value) else [encode(each, arrays) for each in value]
    if isinstance(value, dict):
        return {key: encode(each, arrays) for key, each in value.items()}
    if isinstance(value, np.ndarray):
        name = f"part{len(arrays)}"
        arrays[name] = value
        return name
    if isinstance(value, ComponentValue):
        kind, name, parameters = components.identify(value)
        return {"kind": kind, "name": name, "parameters": encode(parameters, arrays)}
    if is_dataclass(value):
        return {field.name: encode(getattr(value, field.name), arrays) for field in fields(value) if field.init}
    raise ValueError(f"a model file holds only numbers, text and Talweg's own settings, not {value!r}")


def decode(annotation: Any, value: Any, arrays: Arrays, place: str = "model") -> Any:
    """A value of the annotated type, from what `encode` made of it.

    Parameters
    ----------
    annotation : type
        A scalar type, a `Literal`, an array, a component's base class, a dataclass, `tuple[X, ...]` or a union of
        those. The dataclasses of a union are told apart by a field named `kind`. `Hashable` stands for scalars and
        nested tuples of them, and `dict[str, Any]` for JSON that is left as it is.
    value : object
        Parsed JSON.
    arrays : dict of str to ndarray
        The arrays that it may name.
    place : str
        Where the value lies in the whole, for the message of a `ValueError`.

    Returns
    -------
    object
        The value. A dataclass's field that is absent takes its default.
    """
    alternatives = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    chosen = next((each for each in alternatives if _matches(each, value)), None)
    if chosen is None:
        raise ValueError(f"{place} is not of the right type")
    if chosen is Hashable:
        return _hashable(value, place)
    if get_origin(chosen) is tuple:
        item = get_args(chosen)[0]
        if item is Hashable or (item is str and _is_all_text(value)):  # names, of which there may be millions
            return _hashable(value, place)
        return tuple(decode(item, each, arrays, f"{place}[{i}]") for i, each in enumerate(value))
    if chosen is np.ndarray:
        return arrays[value]
    if chosen is float and value in NON_FINITE:
        return float(value["float"])
    if chosen in components.KINDS:
        parameters = {
            name: decode(ComponentParameter, each, arrays, f"{place}.{name}")
            for name, each in value["parameters"].items()
        }
        return components.construct(value["kind"], value["name"], parameters)
    if is_dataclass(chosen):
        return _decode_dataclass(chosen, value, arrays, place)
    return value


def _matches(annotation: Any, value: Any) -> bool:
    """Whether the JSON has the outward form of this type."""
    origin = get_origin(annotation)
    if origin is Literal:
        return value in get_args(annotation)
    if origin is not None:
        return isinstance(value, list if origin is tuple else origin)
    if annotation is Hashable:
        return True
    if annotation is np.ndarray:
        return isinstance(value, str)
    if annotation is float:
        return isinstance(value, int | float) or value in NON_FINITE
    if is_dataclass(annotation) or annotation in components.KINDS:
        kind = components.KINDS.get(annotation) or getattr(annotation, "kind", None)
        return isinstance(value, dict) and kind in (None, value.get("kind"))
    return isinstance(value, annotation)


def _decode_dataclass(dataclass: Any, value: dict[str, Any], arrays: Arrays, place: str) -> Any:
    annotations, required = _schema(dataclass)
    if absent := required - value.keys():
        raise ValueError(f"{place} has no {min(absent)}")
    if unknown := value.keys() - annotations.keys():  # to ignore it could change what the model predicts
        raise UnknownNameError(f"the field {min(unknown)!r} of {place} is not known")
    return dataclass(
        **{name: decode(annotations[name], each, arrays, f"{place}.{name}") for name, each in value.items()}
    )


@cache
def _schema(dataclass: Any) -> tuple[dict[str, Any], set[str]]:
    """The annotation of each stored field, and the names of those that have no default."""
    hints = get_type_hints(dataclass)
    stored = [field for field in fields(dataclass) if field.init]
    required = {field.name for field in stored if field.default is MISSING and field.default_factory is MISSING}
    return {field.name: hints[field.name] for field in stored}, required


def _hashable(value: Any, place: str) -> Hashable:
    if isinstance(value, dict):
        raise ValueError(f"{place} may hold only finite numbers, text and tuples of those")
    if isinstance(value, list):
        return tuple(value) if _is_all_text(value) else tuple(_hashable(each, place) for each in value)
    return value


def _is_all_text(values: Any) -> bool:
    return set(map(type, values)) <= {str}
