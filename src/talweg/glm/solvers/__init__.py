"""The solvers of a linear model: proximal Newton, dual coordinate ascent and the named methods."""
