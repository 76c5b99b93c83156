"""A table's rows by column: numbers as numbers, and whatever repeats as small integer codes."""
