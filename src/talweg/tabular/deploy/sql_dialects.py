"""What differs between databases. In a template, the columns `a`, `b` and `c` stand for the operands."""

import sys
from typing import NamedTuple

from talweg.tabular.deploy.portable_reading import BLANKS

#: An empty list after IN is filled with the marks of a missing cell.
TEMPLATES = {
    "subtract": "a - b",
    "multiply": "a * b",
    "divide": "CAST(a AS DOUBLE PRECISION) / b",
    "absolute": "ABS(a)",
    "floor": "FLOOR(a)",
    "log": "LN(a)",
    "exp": "EXP(a)",
    "less": "a < b",
    "equal": "a = b",
    "both": "a AND b",
    "either": "a OR b",
    "negation": "NOT a",
    "where": "CASE WHEN a THEN b ELSE c END",
    "is_missing": "a IS NULL",
    "filled": "COALESCE(a, b)",
    "refusal": "CASE WHEN a THEN NULL ELSE 0 END",
    "number": "CASE WHEN TRIM(CAST(a AS TEXT)) IN () THEN NULL ELSE CAST(a AS DOUBLE PRECISION) END",
    "number_as_written": (
        "CASE WHEN TRIM(CAST(a AS TEXT)) IN () THEN NULL ELSE CAST(CAST(a AS TEXT) AS DOUBLE PRECISION) END"
    ),
    "grouped": "TRIM(CAST(a AS TEXT)) LIKE '%.___'",
    "digits": "CAST(SUBSTRING(a, b, c) AS INT)",
    "last_digits": "CAST(SUBSTRING(a, LENGTH(a) - b, c) AS INT)",
}

#: SQLite would cast any text to a number, so one that is neither a number nor missing is put out of range.
SQLITE_NUMBER = (
    "CASE WHEN CAST(a AS REAL) = a OR CAST(a AS INTEGER) = a THEN CAST(a AS REAL) "
    "WHEN COALESCE(TRIM(a), '') IN () THEN NULL ELSE 9e999 END"
)
#: `BLANKS` in a regular expression.
BLANK_CLASS = r"[\pZ\t-\r\x1c-\x1f\x85]"
#: DuckDB plans a join for each IN, which the test of the type spares a column of numbers.
DUCKDB_NUMBER = (
    "CASE WHEN TYPEOF(a) = 'VARCHAR' AND TRIM(CAST(a AS TEXT)) IN () THEN NULL "
    "ELSE NULLIF(CAST({} AS DOUBLE), CAST('NaN' AS DOUBLE)) END"
)


class Dialect(NamedTuple):
    """One database's own ways."""

    #: Without "take", "steps" or "lookup", that operation is a tree of CASE.
    templates: dict[str, str]
    greatest: str
    max_columns: int
    #: What encloses the text of an array.
    brackets: tuple[str, str] = "[", "]"


DIALECTS = {
    "sqlite": Dialect(
        {
            "number": SQLITE_NUMBER,
            "number_as_written": SQLITE_NUMBER,
            # QUOTE gives all the digits of a float, where CAST gives 15.
            "text": (
                "TRIM(CASE TYPEOF(a) WHEN 'real' THEN QUOTE(a) ELSE COALESCE(CAST(a AS TEXT), '') END, "
                f"CHAR({', '.join(str(ord(each)) for each in BLANKS)}))"
            ),
            "is_text": "TYPEOF(a) = 'text'",
            "like": "a GLOB b",
            "spelled": "CASE WHEN CAST(a AS REAL) = a THEN CAST(a AS REAL) END",
            "spelled_whole": (
                "CASE WHEN LTRIM(a, '+') = CAST(a AS INTEGER) || '' "
                "OR RTRIM(LTRIM(a, '+'), '0') = CAST(a AS INTEGER) || '.' THEN CAST(a AS REAL) END"
            ),
        },
        greatest="MAX",
        max_columns=2000,
    ),
    "duckdb": Dialect(
        {
            "number": DUCKDB_NUMBER.format("a"),
            "number_as_written": DUCKDB_NUMBER.format("CAST(a AS TEXT)"),
            "text": (
                f"REGEXP_REPLACE(COALESCE(CAST(a AS TEXT), ''), '^{BLANK_CLASS}+|{BLANK_CLASS}+$', '', 'g') "
                'COLLATE "binary"'
            ),
            "is_text": "TYPEOF(a) = 'VARCHAR'",
            "like": "REGEXP_MATCHES(a, b)",
            "spelled": "CASE WHEN REGEXP_MATCHES(a, b) THEN TRY_CAST(a AS DOUBLE) END",
            "take": "LIST_EXTRACT(CAST(a AS DOUBLE[]), CAST(b AS INT) + 1)",
        },
        greatest="GREATEST",
        max_columns=sys.maxsize,
    ),
    # Long trees of CASE would make PostgreSQL compile the query to machine code, which takes minutes.
    "postgres": Dialect(
        {
            "text": (
                "BTRIM(COALESCE(CAST(a AS TEXT), ''), "
                f'{" || ".join(f"CHR({ord(each)})" for each in BLANKS)}) COLLATE "C"'
            ),
            # It takes a float that is too small or too large for an error.
            "exp": "CASE WHEN a < -700 THEN 0 WHEN a > 709.78 THEN CAST('Infinity' AS FLOAT8) ELSE EXP(a) END",
            "is_text": "CAST(PG_TYPEOF(a) AS TEXT) IN ('text', 'character varying', 'character')",
            "like": "a ~ b",
            "spelled": "CASE WHEN a ~ b AND NOT a ~ '[eE][-+]?0*[1-9][0-9]{2}|.{200}' THEN CAST(a AS FLOAT8) END",
            "take": "(CAST(a AS FLOAT8[]))[CAST(b AS INT) + 1]",
            "steps": "c - WIDTH_BUCKET(-CAST(a AS FLOAT8), CAST(b AS FLOAT8[]))",
            "lookup": "COALESCE(CAST(JSONB_EXTRACT_PATH(CAST(b AS JSONB), a) AS FLOAT8), c)",
        },
        greatest="GREATEST",
        max_columns=1600,
        brackets=("{", "}"),
    ),
}
