"""Compiled loops for paths, which work on a few columns at a time."""
