"""Filling images, as arrays and as files."""
