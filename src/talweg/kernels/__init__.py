"""The compiled loops that read a block of rows."""
