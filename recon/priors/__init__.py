"""The priors, each in a file or a folder of its own. `presets` lists them."""
