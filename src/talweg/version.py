"""The version, apart from the package root so that any layer can read it."""

__version__ = "0.1.0"
