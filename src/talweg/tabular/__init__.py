"""Linear models on tables: their features, the fitted model, batch fits and streams."""
