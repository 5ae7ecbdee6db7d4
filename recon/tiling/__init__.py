"""Cutting a model into tiles, and the processes that solve them."""
