"""How to read a table, where the table cannot say so itself."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any

from talweg.errors import InputError

FORMATS = ("csv", "tsv", "jsonl", "parquet", "libsvm", "vw")
SEPARATOR_NAMES = {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar", " ": "space"}


def as_strings(value: Any) -> tuple[str, ...]:
    """One name, several or none, as a tuple."""
    if value is None:
        return ()
    several = isinstance(value, Iterable) and not isinstance(value, str)
    return tuple(map(str, value)) if several else (str(value),)


@dataclass(frozen=True)
class ReadOptions:
    format: str | None = None
    #: Whether the first row holds the column names. None decides from the row and the names asked for.
    header: bool | None = None
    names: tuple[str, ...] = ()
    sep: str | None = None
    #: Empty for a file that has no quoting.
    quote: str = '"'
    decimal: str = "."
    #: Lines to pass over at the top.
    skip: int = 0
    #: Marks of a missing cell, besides the usual ones.
    na: tuple[str, ...] = ()
    encoding: str = "utf-8"

    @classmethod
    def given(cls, **options: Any) -> "ReadOptions":
        """From keyword arguments as users write them. None leaves an option at its default."""
        known = [field.name for field in fields(cls)]
        if unknown := sorted(options.keys() - set(known)):
            raise TypeError(f"unexpected option {unknown[0]!r}; the reader's are {', '.join(known)}")
        options = {name: value for name, value in options.items() if value is not None}
        names = options.get("names")
        options["names"] = as_strings(names.split(",") if isinstance(names, str) else names)
        options["na"] = tuple(mark.strip() for mark in as_strings(options.get("na")))
        for character, name in SEPARATOR_NAMES.items():
            if options.get("sep") in (name, repr(character)[1:-1]):
                options["sep"] = character
        if options.get("quote") == "none":
            options["quote"] = ""
        return cls(**options)

    def __post_init__(self) -> None:
        if self.format not in (None, *FORMATS):
            raise InputError(f"format must be one of {', '.join(FORMATS)}, not {self.format!r}")
        if self.header not in (None, True, False) or type(self.header) is int:
            raise InputError(f"header must be True or False, not {self.header!r}")
        if self.sep is not None and not _is_mark(self.sep):
            raise InputError(f"sep must be one ASCII character, or 'tab', not {self.sep!r}")
        if self.quote != "" and (not _is_mark(self.quote) or self.quote in (self.sep, *SEPARATOR_NAMES)):
            raise InputError(f"quote must be 'none' or one ASCII character that is not a separator, not {self.quote!r}")
        if self.decimal not in (".", ","):
            raise InputError(f"decimal must be '.' or ',', not {self.decimal!r}")
        if not isinstance(self.skip, int) or not 0 <= self.skip < 2**30:
            raise InputError(f"skip must be a number of lines, zero or more, not {self.skip!r}")
        try:
            "a".encode(self.encoding)
        except (LookupError, TypeError, ValueError):
            raise InputError(f"encoding {self.encoding!r} is not known; try cp1252 or utf-16") from None


def _is_mark(value: object) -> bool:
    return isinstance(value, str) and len(value) == 1 and value.isascii() and value not in "\r\n\0"
