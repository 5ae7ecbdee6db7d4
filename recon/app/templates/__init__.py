"""`recon templates`, and reading a template directory."""
