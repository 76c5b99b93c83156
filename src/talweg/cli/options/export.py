"""The options of `talweg export`."""

from argparse import ArgumentParser

PURPOSE = "write a model as SQL, as ONNX or as a rating table"
USAGE = "MODEL -o FILE.sql|.onnx|.csv"


def add_options(command: ArgumentParser) -> None:
    add = command.add_argument
    add("model", metavar="MODEL", help="a file written by talweg fit")
    add("-o", "--output", required=True, metavar="FILE", help="where to write; its ending chooses the format")
    add("--dialect", metavar="NAME", help="for SQL: sqlite (the default), duckdb or postgres")
    add("--table", metavar="NAME", help="for SQL: the table to read (default: data)")
    add("--keep", action="append", metavar="COL,...", help="for SQL: copy these columns to the output")
