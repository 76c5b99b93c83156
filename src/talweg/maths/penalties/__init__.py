"""Penalties on the coefficients of a linear model, with any bounds on them."""
