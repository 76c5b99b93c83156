"""The sizes past which a table is refused."""

#: Bytes in one row of a text file.
LONGEST_ROW = 4 * 2**20
MOST_COLUMNS = 50_000
#: Distinct values in one column of categories.
MOST_CATEGORIES = 100_000
MOST_CLASSES = 1_000
#: Features times scores per row.
MOST_COEFFICIENTS = 20_000_000
#: Sums of squares must not overflow.
LARGEST_NUMBER = 1e100
