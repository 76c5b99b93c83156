"""The duality gap, which bounds a fit's distance from the optimum whatever its solver."""
