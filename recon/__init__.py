"""Complete images from sparse, noisy pixels."""

__version__ = "0.1.0"
