"""Generalised linear models: the problem, the solvers that minimise it, and the certificate that judges them."""
