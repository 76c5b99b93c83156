"""Fits along a falling sequence of alphas, each started from those before it."""
