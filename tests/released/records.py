"""Records of behaviour as JSON, and the comparison of a later version with them."""

import re
from decimal import Decimal

import numpy as np
import pytest
from released.inputs import FEATURES, ROLES, TARGETS

#: Relative and absolute tolerances. The same arithmetic differs this much between processors.
ROUNDING = 1e-9, 1e-11
#: For whatever is under a key that starts with "refit": another solver may stop elsewhere within the default `tol`.
SOLVER = 2e-4, 1e-8
NUMBER = re.compile(r"(?<![\w.])-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?(?!\w)")
LOSSES = ("logistic", "hinge", "squared_hinge", "squared", "huber", "quantile", "poisson", "gamma", "tweedie")
NAMES = (*FEATURES, *ROLES, *TARGETS, *LOSSES, "bronze", "silver", "gold", "stayed")


class Prose(str):
    """Text for people. Its numbers and names are recorded, and its wording is free to change."""


def recorded(value):
    """The value in JSON's types."""
    if isinstance(value, Prose):
        return {"numbers": sorted(set(_numbers(value)), key=float), "names": _names(value)}
    if isinstance(value, dict):
        return {str(key): recorded(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [recorded(each) for each in value]
    if hasattr(value, "tolist"):
        return recorded(value.tolist())
    return [value.real, value.imag] if isinstance(value, complex) else value


def assert_matches(found, expected, where="", tolerance=ROUNDING):
    """`found` agrees with a record. A dict may have gained keys, since a release may add to the interface."""
    if isinstance(found, Prose):
        _assert_states(found, expected, where)
    elif isinstance(expected, dict):
        found = {str(key): each for key, each in found.items()}
        for key, each in expected.items():
            assert key in found, f"{where} has lost {key!r}"
            assert_matches(found[key], each, f"{where}/{key}", SOLVER if key.startswith("refit") else tolerance)
    elif isinstance(expected, list):
        found = found if isinstance(found, list | tuple) else recorded(found)
        assert len(found) == len(expected), where
        for i, (each, wanted) in enumerate(zip(found, expected, strict=True)):
            assert_matches(each, wanted, f"{where}[{i}]", tolerance)
    elif isinstance(expected, float):
        assert recorded(found) == pytest.approx(expected, rel=tolerance[0], abs=tolerance[1], nan_ok=True), where
    else:
        assert recorded(found) == expected, where


def _numbers(text):
    return [each.replace(",", "") for each in NUMBER.findall(text)]


def _names(text):
    """Columns, labels and losses; whatever is quoted; and the terms that head the rows of a table of effects."""
    known = [name for name in NAMES if re.search(rf"\b{name}\b", text)]
    quoted = re.findall(r"(?<!\w)'([^'\n]+)'(?!\w)", text)
    terms = re.findall(r"^  (\S+(?: \S+)*) {2,}[-+]?\d", text.partition("\n\n")[2], re.MULTILINE)
    return sorted({*known, *quoted, *terms})


def _assert_states(text, facts, where):
    """A whole number must be there exactly, and any other to within the last digit that the release showed."""
    shown = np.array(_numbers(text), float)
    for number in facts["numbers"]:
        slack = 0.0 if number.lstrip("-").isdigit() else 10.0 ** Decimal(number).as_tuple().exponent
        assert (abs(shown - float(number)) <= max(slack, ROUNDING[1])).any(), f"{where} lacks {number}:\n{text}"
    for name in facts["names"]:
        assert name in text, f"{where} lacks {name!r}:\n{text}"
