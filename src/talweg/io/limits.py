"""The sizes past which a table is refused. Each turns an exhausted memory into an error that names its cause."""

#: Bytes in one row of CSV. A row must fit in one of Arrow's blocks, and an unclosed quote must not swallow the file.
MAX_ROW_BYTES = 4 * 2**20
#: Bytes in one line of the other text formats, which is room for about a million sparse features.
MAX_LINE_BYTES = 16 * 2**20
#: A workbook is read whole, and each cell of a sheet takes up to 100 bytes on the way.
MAX_SHEET_CELLS = 30_000_000
MAX_SHEET_BYTES = 2**31
#: Every column costs some Python objects in every batch. Wider data belongs in a sparse format.
MAX_COLUMNS = 50_000
#: Categories in one column that can have a named feature each. More are hashed.
MAX_CATEGORIES = 1_000_000
#: More than these usually means that a column of amounts or identifiers was named by mistake.
MAX_BINS = 1_000
MAX_CLASSES = 1_000
#: Features times scores per row. The solver holds several arrays of this size, at 160 MB each.
MAX_COEFFICIENTS = 20_000_000
