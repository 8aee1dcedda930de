"""The version, apart from the package root so that reading it imports no operation."""

__version__ = "0.1.0"
