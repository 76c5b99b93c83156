"""Data as a sequence of row blocks, and the compiled kernels that read them."""
