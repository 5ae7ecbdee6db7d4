"""One file a prior, and what several share. `presets` lists them."""
