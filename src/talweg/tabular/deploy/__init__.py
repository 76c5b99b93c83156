"""A fitted model away from its table: as SQL, ONNX or a rating table, and as a function of one row."""
