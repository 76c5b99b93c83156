"""The losses, and their registry. No loss is imported here, so that the command can list them without Numba."""

from talweg.legacy import moved_names

__getattr__ = moved_names(__name__)
