"""The one error and the one warning that Talweg raises on purpose, and the options that their messages name."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Option:
    """An option named in a message. Python spells it `name=value`, and the command spells it as a flag."""

    name: str
    #: The value to advise, or None to name the option alone.
    value: Any = None

    def __str__(self) -> str:
        return self.name if self.value is None else f"{self.name}={self.value!r}"


#: A sentence in pieces, so that each front end can spell its options.
Message = tuple[str | Option, ...]
#: A piece that starts an indented line. A line break in any other piece may be a user's, and is not obeyed.
NEXT_LINE = "\n  "


def worded(message: Message, spell: Callable[[Option], str] = str) -> str:
    """The sentence, with each option as `spell` writes it."""
    return "".join(spell(part) if isinstance(part, Option) else str(part) for part in message)


class InputError(ValueError):
    """Data or a setting that cannot be used. The message names the cause and the place.

    Parameters
    ----------
    *message : str or Option
        The pieces of the message, which are joined as they are.
    source : str, optional
        The name of the file or table at fault.
    line : int, optional
        Counted from 1. It is the row below any header for a bad cell, and the file's line for unparsable text.
    column : str, optional
        The name of the column at fault.
    """

    # Class attributes as well, for errors that were pickled before they had fields.
    source: str | None = None
    line: int | None = None
    column: str | None = None

    def __init__(
        self, *message: str | Option, source: str | None = None, line: int | None = None, column: str | None = None
    ) -> None:
        super().__init__(worded(message))
        self.message, self.source, self.line, self.column = message, source, line, column

    @property
    def option(self) -> str | None:
        """The name of the first option that the message mentions."""
        return next((part.name for part in self.message if isinstance(part, Option)), None)

    def prefixed(self, *context: str | Option) -> Self:
        """The same error, with more said before its message."""
        return type(self)(*context, *self.message, source=self.source, line=self.line, column=self.column)

    def suffixed(self, *advice: str | Option) -> Self:
        """The same error, with more said after its message."""
        return type(self)(*self.message, *advice, source=self.source, line=self.line, column=self.column)


class _StandIn(UserWarning):
    """Holds the place of scikit-learn's class. Python lets a base be replaced, unless it is a built-in one."""


class ConvergenceWarning(_StandIn):
    """A fit stopped before its certificate reached the tolerance. The message says what to change.

    Where scikit-learn has been imported, this is a subclass of its `ConvergenceWarning`, so that filters for
    either apply.
    """

    def __new__(cls, *args: Any) -> Self:
        subclass_scikit_learns_warning()  # a warning is made before the filters are read
        return super().__new__(cls, *args)


def subclass_scikit_learns_warning() -> None:
    """Importing scikit-learn takes a second, and a program that has not done so has no filter for its warning."""
    if theirs := getattr(sys.modules.get("sklearn.exceptions"), "ConvergenceWarning", None):
        ConvergenceWarning.__bases__ = (theirs,)


subclass_scikit_learns_warning()
