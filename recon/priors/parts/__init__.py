"""Part templates, in the order of their life: `learn` them from examples, `find` them in an image, `paint` them in."""
