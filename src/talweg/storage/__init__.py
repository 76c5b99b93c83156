"""Row blocks that are not arrays in this process: in a temporary file, or on the workers of a Dask cluster."""
