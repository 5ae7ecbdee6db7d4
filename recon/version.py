"""The version. It has a file of its own, so that any package may import it."""

__version__ = "0.5.0"
