"""From parsed flags to typed options. Some flags have text in a form of its own, such as LABEL=WEIGHT."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from talweg.errors import InputError, Option
from talweg.options import FitOptions
from talweg.wording import quoted


def fit_options(flags: Mapping[str, Any]) -> FitOptions:
    """The options of a batch fit, from the flags that were given."""
    return FitOptions.from_keywords(as_keywords(flags))


def as_keywords(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that were given, with the values that Python's keyword arguments would have."""
    return {name: CONVERTERS[name](value) if name in CONVERTERS else value for name, value in flags.items()}


def _class_weights(specs: Sequence[str]) -> str | dict[str, float]:
    if list(specs) == ["balanced"]:
        return "balanced"
    weights = {}
    for spec in specs:
        try:
            label, weight = spec.rsplit("=", 1)  # a label may have equals signs of its own
            weights[label] = float(weight)
        except ValueError:
            raise InputError(Option("class_weight"), f" takes balanced or LABEL=WEIGHT, not {quoted(spec)}") from None
    return weights


def _references(specs: Sequence[str]) -> dict[str, str]:
    for spec in specs:
        if "=" not in spec:
            raise InputError(Option("reference"), f" takes COL=LEVEL, not {quoted(spec)}")
    return dict(spec.split("=", 1) for spec in specs)


def _classes(text: str) -> list[str]:
    return [label.strip() for label in text.split(",")]


CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "class_weight": _class_weights,
    "reference": _references,
    "classes": _classes,
}
