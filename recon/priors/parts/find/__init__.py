"""Proposing where parts are, and fitting each to the observed pixels."""
