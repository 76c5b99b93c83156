"""Options whose text has a form of its own, such as LABEL=WEIGHT."""

from collections.abc import Sequence

from talweg.errors import InputError
from talweg.wording import quoted


def class_weights(specs: Sequence[str]) -> str | dict[str, float] | None:
    if list(specs) in ([], ["balanced"]):
        return specs[0] if specs else None
    weights = {}
    for spec in specs:
        label, equals, weight = spec.rpartition("=")
        try:
            weights[label] = float(weight if equals else "")
        except ValueError:
            raise InputError(f"--class-weight takes balanced or LABEL=WEIGHT, not {quoted(spec)}") from None
    return weights


def references(specs: Sequence[str]) -> dict[str, str]:
    for spec in specs:
        if "=" not in spec:
            raise InputError(f"--reference takes COL=LEVEL, not {quoted(spec)}")
    return dict(spec.split("=", 1) for spec in specs)
