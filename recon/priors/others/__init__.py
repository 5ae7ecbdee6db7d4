"""Other pictures of the scene as moving templates (§2.2, §3.4): references, and the neighbouring pages."""
