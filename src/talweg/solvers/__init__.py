"""The loops that minimise a linear model's objective, and the certificate that judges them."""
