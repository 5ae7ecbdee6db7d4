"""Compiling kernels, and running them on threads so that the thread count never changes a result."""
