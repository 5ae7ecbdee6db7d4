"""`recon fill`, on arrays and on files."""
