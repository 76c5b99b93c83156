"""Times cut to their hours. A column of timestamps then has few distinct values, and each is parsed only once."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from talweg.io.arrays import TEXT, text_view
from talweg.io.cells import Cells

#: Fewer cells are soon parsed as they are.
MIN_CELLS = 1000
#: The least and the greatest byte in each place of a time in ISO 8601, and the places of its other fields.
LEAST, GREATEST = b"0000-00-00 00:00:00", b"9999-99-99T29:59:59"
HOUR, MINUTES_AND_SECONDS = 11, (14, 15, 17, 18)
#: Decimals of a second, as in a count of nanoseconds.
MAX_DECIMALS = 9
ZERO, POINT = b"0."


def cut_to_hours(cells: Cells) -> Cells:
    """With zeros for the minutes and seconds of each time in ISO 8601. Other cells stay as they are."""
    if len(cells.array) < MIN_CELLS or cells.options.na:  # a mark of a missing cell is one exact time
        return cells
    if pa.types.is_timestamp(cells.array.type) and cells.array.type.tz in (None, "UTC"):
        hours = pc.floor_temporal(cells.array, unit="hour")
        wrapped = pc.any(pc.greater(hours, cells.array)).as_py()  # the hour of the type's first instant is out of range
        return cells if wrapped else replace(cells, array=hours)
    if pa.types.is_dictionary(cells.array.type) and 2 * len(cells.array.dictionary) < len(cells.array):
        return cells
    bounds, chars = text_view(cells.verbatim())
    chars, is_long = chars.copy(), np.diff(bounds) >= len(LEAST)
    starts, stops = bounds[:-1][is_long], bounds[1:][is_long]
    is_time = np.ones(len(starts), bool)
    for place, (least, greatest) in enumerate(zip(LEAST, GREATEST, strict=True)):
        is_time &= chars[place:].take(starts) - np.uint8(least) <= greatest - least
    is_time &= (chars[HOUR:].take(starts) < ord("2")) | (chars[HOUR + 1 :].take(starts) < ord("4"))
    if not is_time.any():
        return cells
    starts, stops = starts[is_time], stops[is_time]
    for place in MINUTES_AND_SECONDS:
        chars[place:][starts] = ZERO
    at = starts + len(LEAST)
    goes_on = chars.take(at, mode="clip") == POINT
    for _ in range(MAX_DECIMALS):
        at, stops = at[goes_on] + 1, stops[goes_on]
        goes_on = (at < stops) & (chars.take(at, mode="clip") - np.uint8(ZERO) < 10)
        chars[at[goes_on]] = ZERO
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(chars)]
    return replace(cells, array=pa.Array.from_buffers(TEXT, len(cells.array), buffers))
