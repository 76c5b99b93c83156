"""The optimisation methods by name."""
