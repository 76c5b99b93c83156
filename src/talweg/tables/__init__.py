"""Linear models on tables: reading rows, turning columns into features, and the model that keeps both."""
