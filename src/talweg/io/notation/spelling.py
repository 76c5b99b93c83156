"""What must be known of a column before each of its cells has one meaning."""

from dataclasses import dataclass
from typing import Literal

#: Of the day, the month and the year in 01/02/2024. The empty text is for dates that need none, or for no dates.
Order = Literal["", "dmy", "mdy"]


@dataclass(frozen=True)
class Spelling:
    """How one column writes its numbers or its dates. Models store these.

    Parameters
    ----------
    column : str
        The column's name.
    decimal : {"", ".", ","}
        The decimal mark, if any cell depends on it. The other of the two groups thousands.
    unit : str
        The currency, measure or percent sign beside its numbers.
    order : {"", "dmy", "mdy"}
        Whether the day or the month comes first, if any cell depends on it.
    example : str
        A cell that is neither a plain number nor a date in ISO 8601, if there is one.
    respells : bool
        Whether its numbers are written plainly where they are taken for labels, as those of a target are.
    """

    column: str = ""
    decimal: Literal["", ".", ","] = ""
    unit: str = ""
    order: Order = ""
    example: str = ""
    respells: bool = False


PLAIN = Spelling()
