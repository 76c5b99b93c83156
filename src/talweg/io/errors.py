"""The errors that several readers raise."""

from typing import Self

from talweg.errors import InputError, Message, Option

ENCODING_ADVICE: Message = (
    "Name its encoding, as in ",
    Option("encoding", "cp1252"),
    ": spreadsheets often save that or utf-16",
)


class BadLine(InputError):
    """A line of text that cannot be read. The first piece of its message is the place, and the rest is the problem."""

    @classmethod
    def at(cls, source: str, line: int, *problem: str | Option) -> Self:
        """The error for a line, counted from 1."""
        return cls(f"{source}, line {line:,}: ", *problem, source=source, line=line)

    def shifted(self, lines_above: int) -> Self:
        """The same error, for text that was parsed apart from the lines above it."""
        assert self.source is not None
        assert self.line is not None
        return self.at(self.source, self.line + lines_above, *self.message[1:])


def wrong_encoding(source: str, encoding: str) -> InputError:
    """The error for bytes that cannot be decoded.

    Parameters
    ----------
    source : str
        The name of the file or pipe.
    encoding : str
        The encoding that was tried.

    Returns
    -------
    InputError
    """
    return InputError(
        f"{source} is not {encoding} text. ",
        *ENCODING_ADVICE,
        ". If it is compressed, give a file whose name says so",
        source=source,
    )
