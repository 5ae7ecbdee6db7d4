"""Each patch is like its matches in the image."""
