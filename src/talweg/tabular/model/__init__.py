"""A fitted table model: its predictions, its summary and its file."""
