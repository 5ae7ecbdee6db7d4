"""Reading files into arrays, and writing arrays into files."""
