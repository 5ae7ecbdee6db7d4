"""A file or a folder for each prior. `presets` lists them."""
