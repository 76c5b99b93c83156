"""How to read a table, where the table cannot say so itself."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, ClassVar

from talweg.errors import InputError, Option

FORMATS = ("csv", "tsv", "jsonl", "parquet", "xlsx", "libsvm", "vw")
SEPARATOR_NAMES = {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar", " ": "space"}
#: Arrow counts the lines that it skips, with the header's, in 32 bits.
MAX_SKIP = 2**30


def as_strings(value: Any) -> tuple[str, ...]:
    """Read an option that takes any number of names.

    Parameters
    ----------
    value : None, one value, or an iterable of values
        A string is one value.

    Returns
    -------
    tuple of str
    """
    if value is None:
        return ()
    several = isinstance(value, Iterable) and not isinstance(value, str)
    return tuple(map(str, value)) if several else (str(value),)


@dataclass(frozen=True)
class ReadOptions:
    """How to read a table.

    Parameters
    ----------
    format : str, optional
        One of `FORMATS`. By default the file's name or its first lines decide.
    header : bool, optional
        Whether the first row holds the column names. By default the row and the names asked for decide.
    names : tuple of str
        Names for all the columns, in place of any that they have.
    sep : str, optional
        The separator. By default the first lines decide.
    quote : str
        The quotation mark, or the empty text for a file that has no quoting.
    decimal : {".", ","}, optional
        The decimal mark. By default each column's cells decide.
    skip : int
        Lines to pass over at the top.
    na : tuple of str
        Marks of a missing cell, besides the usual ones.
    encoding : str
        The encoding of a text file.
    sheet : str, optional
        The name of a workbook's sheet, or else its place from 1. By default it is the only one with data.
    date_format : str, optional
        For a model's new data, the layout of dates in place of any that the model has. A fit takes it with its
        options about columns.
    """

    format: str | None = None
    header: bool | None = None
    names: tuple[str, ...] = ()
    sep: str | None = None
    quote: str = '"'
    decimal: str | None = None
    skip: int = 0
    na: tuple[str, ...] = ()
    encoding: str = "utf-8"
    sheet: str | None = None
    date_format: str | None = None
    #: Whether a column of an extension type, such as periods, is read for what it means.
    decodes_extensions: ClassVar[bool] = True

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
            escaped = character.replace("\t", r"\t")
            if options.get("sep") in (name, escaped):
                options["sep"] = character
        if "sheet" in options:
            options["sheet"] = str(options["sheet"])
        if options.get("quote") == "none":
            options["quote"] = ""
        return cls(**options)

    def __post_init__(self) -> None:
        if self.format not in (None, *FORMATS):
            raise self._invalid("format", f"one of {', '.join(FORMATS)}")
        if self.header not in (None, True, False) or type(self.header) is int:  # pandas' header=0 means True
            raise self._invalid("header", "True or False")
        if self.sep is not None and not _is_mark(self.sep):
            raise self._invalid("sep", "one ASCII character, or 'tab'")
        if self.quote != "" and (not _is_mark(self.quote) or self.quote in (self.sep, *SEPARATOR_NAMES)):
            raise self._invalid("quote", "'none' or one ASCII character that is not a separator")
        if self.decimal not in (None, ".", ","):
            raise self._invalid("decimal", "'.' or ','")
        if not isinstance(self.skip, int) or not 0 <= self.skip < MAX_SKIP:
            raise self._invalid("skip", "a number of lines, zero or more")
        try:
            "a".encode(self.encoding)
        except (LookupError, TypeError, ValueError):
            raise InputError(Option("encoding"), f" {self.encoding!r} is not known; try cp1252 or utf-16") from None

    def _invalid(self, name: str, rule: str) -> InputError:
        return InputError(Option(name), f" must be {rule}, not {getattr(self, name)!r}")


class UndecodedOptions(ReadOptions):
    """For a model of the first release, which took a period for its text in a frame and for its count in a file."""

    decodes_extensions = False


def _is_mark(value: object) -> bool:
    return isinstance(value, str) and len(value) == 1 and value.isascii() and value not in "\r\n\0"
