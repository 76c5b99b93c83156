"""Rows given as keys with values, and the compiled parsers of the two text formats that hold such rows."""
