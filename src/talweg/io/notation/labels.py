"""Labels that look like numbers: bands such as 18-64 and 3+, and hexadecimal codes."""

import math
import re
from collections.abc import Collection, Iterable

from talweg.io.notation.numbers import NUMBER

#: With more exact values than this, a column is a quantity with a bound among its cells, such as ages up to 90+.
MAX_EXACT_LEVELS = 20
#: Shorter codes of digits and a letter are as likely to be mistyped numbers.
HEXADECIMAL = re.compile(r"[0-9a-f]{6,}|[0-9A-F]{6,}")
#: One code with a letter among more distinct numbers than this is a slip.
NUMBERS_PER_CODE = 4
#: Letters and then a whole number. In RON95 and PHP7, the letters also name a currency.
LETTERED_CODE = re.compile(r"(?:[^\W\d_]+|RM |TL )\d+")

AMOUNT = r"[$€£]?\s?(\d+(?:,\d{3})*(?:\.\d+)?)\s?[kK%€]?"
WORDS = r"(?:\s?[^\W\d]+\.?){0,2}"
EXACT = re.compile(AMOUNT + WORDS)
RANGE = re.compile(rf"{AMOUNT}\s?(?:[-–]|to)\s?{AMOUNT}{WORDS}")
BELOW = re.compile(
    rf"(?i)(?:<=?|≤|under|below|less than|up to)\s?{AMOUNT}{WORDS}|{AMOUNT}{WORDS} (?:or|and) (?:less|fewer|under)"
)
ABOVE = re.compile(
    rf"(?i)(?:>=?|≥|over|above|more than)\s?{AMOUNT}{WORDS}"
    rf"|{AMOUNT}{WORDS}(?:\s?\+{WORDS}| (?:or|and) (?:more|over|older|above))"
)
#: No band is longer, and the patterns would be slow on prose.
MAX_LENGTH = 40


def band(text: str) -> tuple[float, float] | None:
    """The ends of a band such as <18, 18-64 or 65+, or None for any other text."""
    if len(text) > MAX_LENGTH:
        return None
    if found := RANGE.fullmatch(text):
        low, high = _amounts(found)
        return (low, high) if low < high else None
    if found := BELOW.fullmatch(text):
        return -math.inf, _amounts(found)[0]
    if found := ABOVE.fullmatch(text):
        return _amounts(found)[0], math.inf
    return None


def _amounts(found: re.Match[str]) -> list[float]:
    return [float(each.replace(",", "")) for each in found.groups() if each]


def may_be_label(text: str) -> bool:
    """Whether one cell that is no number is a band or a hexadecimal code."""
    return bool(band(text) or HEXADECIMAL.fullmatch(text))


def lettered_codes(values: Iterable[str]) -> set[str]:
    """The cells that are like RON95, unless they are many and of several lengths, as amounts such as Rs500 are."""
    codes = set(filter(LETTERED_CODE.fullmatch, values))
    return codes if len(codes) <= MAX_EXACT_LEVELS or len(set(map(len, codes))) == 1 else set()


def are_labels(values: Collection[str]) -> bool:
    """Tell labels from a quantity that has some stray cells.

    Parameters
    ----------
    values : collection of str
        The distinct cells of a column, without those that are missing.

    Returns
    -------
    bool
        True for hexadecimal codes of one length, and for bands beside a few whole numbers that lie in none of them.
    """
    if len(set(map(len, values))) == 1 and all(map(HEXADECIMAL.fullmatch, values)):
        codes = sum(not re.match(NUMBER, each) for each in values)
        return codes > 1 or NUMBERS_PER_CODE * codes >= len(values) - codes
    ends = {each: band(each) for each in values}
    bands = list(filter(None, ends.values()))
    others = [each for each in values if not ends[each] and (re.match(NUMBER, each) or each[:1] in "0123456789$€£")]
    if not bands or len(others) > MAX_EXACT_LEVELS:
        return False
    found = [EXACT.fullmatch(each) if len(each) <= MAX_LENGTH else None for each in others]
    if not all(found):
        return False
    exact = [_amounts(each)[0] for each in found if each]
    return all(each.is_integer() and not any(_is_inside(each, *ends) for ends in bands) for each in exact)


def _is_inside(value: float, low: float, high: float) -> bool:
    """An open band may start at an exact value, as >3 does after 3."""
    return low <= value <= high if math.isfinite(high - low) else low < value < high
