"""Delimited text on several threads, straight to codes. It reads what is well formed, and explains nothing."""
