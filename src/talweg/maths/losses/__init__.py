"""The losses, and their registry. Nothing is imported here, so that the command can list them without Numba."""
