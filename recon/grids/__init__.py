"""Arrays and windows of them, in plain NumPy. Both the files and the model build on this."""
