"""What the commands do, on arrays and on files."""
