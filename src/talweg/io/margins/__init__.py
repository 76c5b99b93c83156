"""The lines around a table: titles and comments above it, and footnotes and rules below."""
