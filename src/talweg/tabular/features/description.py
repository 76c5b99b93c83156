"""What a column becomes, apart from anything that is learned about it. Fits and streams both describe terms so.

A fit adds what it has seen of the whole column, such as its mean or its levels, and a stream finds those as it goes.
Wherever the two make different features of the same option, the difference is a value here, which the model stores.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from talweg.errors import Option
from talweg.io.cells import Cells

Holds = Literal["numbers", "categories", "words", "dates"]
#: The option `log` is "log" in a fit whose numbers were all above zero, and otherwise "log1p". A stream cannot know
#: whether a zero will come, so there it is "log_or_zero": the logarithm, with an indicator in its place at zero.
Transform = Literal["none", "log", "log1p", "log_or_zero"]
TRANSFORM_LABELS = {"none": "{}", "log": "log({})", "log1p": "log(1 + {})", "log_or_zero": "log({})"}


@dataclass(frozen=True)
class TermDescription:
    """How one column is read. A product is a pair of these, and multiplies their features.

    Parameters
    ----------
    name : str
        The column.
    holds : {"numbers", "categories", "words", "dates"}
        What its cells are taken for.
    transform : {"none", "log", "log1p", "log_or_zero"}
        What is applied to numbers first.
    """

    name: str
    holds: Holds
    transform: Transform = "none"

    @property
    def number_label(self) -> str:
        """The name of its feature that is a quantity: the transformed number, or the year of a date."""
        if self.holds == "dates":
            return self.part_label("year")
        return TRANSFORM_LABELS[self.transform].format(self.name)

    def part_label(self, part: str) -> str:
        """The name of another of its features, such as a month or the indicator "is missing"."""
        return f"{self.name} {part}"

    def indicators(self, numbers: np.ndarray) -> dict[str, np.ndarray]:
        """By name, the features that the transform adds, from the numbers as they were given."""
        return {self.part_label("is zero"): numbers == 0} if self.transform == "log_or_zero" else {}


def transformed(cells: Cells, transform: Transform) -> np.ndarray:
    """Read cells as numbers, and transform them.

    Parameters
    ----------
    cells : Cells
        A number that is outside the transform's domain is an error.
    transform : {"none", "log", "log1p", "log_or_zero"}
        What to apply.

    Returns
    -------
    ndarray
        With NaN for a missing cell.
    """
    values = cells.numbers()
    if transform == "none":
        return values
    wrong = values <= 0 if transform == "log" else values < 0
    if wrong.any():
        index = int(wrong.argmax())
        need = "above zero, as they were in training" if transform == "log" else "of zero or more"
        raise cells.error(index, Option("log"), f" needs numbers {need}, not {values[index]:g}")
    return np.log1p(values) if transform == "log1p" else np.log(np.where(values == 0, 1.0, values))


def untransformed(values: Any, transform: Transform) -> Any:
    """Transformed numbers in the column's own units again."""
    return values if transform == "none" else np.expm1(values) if transform == "log1p" else np.exp(values)
