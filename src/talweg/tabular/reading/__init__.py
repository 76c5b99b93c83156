"""Deciding from a table's cells how each column is spelled, and naming all the cells that cannot be read."""
