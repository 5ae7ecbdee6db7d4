"""Patches: how they are laid and solved, and the mixture that tells noise and outliers from detail."""
