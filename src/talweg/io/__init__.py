"""Readers of tables: delimited text, JSON Lines, Parquet, data frames and sparse text, from files and from pipes."""
