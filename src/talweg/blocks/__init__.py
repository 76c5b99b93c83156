"""Data as a sequence of row blocks: in memory, in a temporary file, or on the workers of a Dask cluster."""
