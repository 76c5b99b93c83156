"""Writing CSV in which a user's text stays text."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from talweg.io.arrays import text_bytes, text_scalar

FORMULA = r"^\s*[=+\-@]\s*\S"
SIGNED_NUMBER = r"^\s*[+-][0-9.,]+([eE][+-]?[0-9]+)?\s*$"


def csv_rows(columns: Sequence[pa.Array]) -> bytes:
    """The rows of these columns of `cells`, in UTF-8."""
    return text_bytes(csv_lines(columns))


def csv_lines(columns: Sequence[pa.Array]) -> pa.Array:
    """The text of each row, with its line feed."""
    rows = pc.binary_join_element_wise(*columns, text_scalar(","))
    if len(columns) == 1:  # readers pass over a blank line
        rows = pc.if_else(pc.equal(rows, text_scalar("")), text_scalar('""'), rows)
    return pc.binary_join_element_wise(rows, text_scalar(""), text_scalar("\n"))


def cells(text: pa.Array) -> pa.Array:
    """Quoted where CSV needs it, and behind an apostrophe where a spreadsheet would see a formula."""
    nothing, quote = text_scalar(""), text_scalar('"')
    risky = pc.and_not(pc.match_substring_regex(text, FORMULA), pc.match_substring_regex(text, SIGNED_NUMBER))
    text = pc.if_else(risky, pc.binary_join_element_wise(text_scalar("'"), text, nothing), text)
    wrapped = pc.binary_join_element_wise(quote, pc.replace_substring(text, '"', '""'), quote, nothing)
    return pc.if_else(pc.match_substring_regex(text, r'[",;\t\r\n]'), wrapped, text)
