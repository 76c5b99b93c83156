"""The sizes past which a table is refused."""

#: Bytes in one row of CSV, and in one line of the other text formats.
LONGEST_ROW, LONGEST_LINE = 4 * 2**20, 16 * 2**20
MAX_COLUMNS = 50_000
#: Categories in one column that can have a named feature each. More are hashed.
MAX_CATEGORIES = 1_000_000
MAX_BINS = MAX_CLASSES = 1_000
#: Features times scores per row.
MAX_COEFFICIENTS = 20_000_000
