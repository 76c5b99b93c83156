"""Learning one row at a time: the engine behind `talweg.online`, `partial_fit` and `talweg stream`."""
