"""Making and reading template directories."""
