"""Every window of every example is a template for every patch: an OR over translations (§3.4)."""
