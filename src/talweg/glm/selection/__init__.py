"""Cross-validation, and the choice of alpha."""
