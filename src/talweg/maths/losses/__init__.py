"""The losses, and their registry. No loss is imported here, so that the command can list them without Numba."""

from talweg import legacy

__getattr__ = legacy.moved_names(__name__)
