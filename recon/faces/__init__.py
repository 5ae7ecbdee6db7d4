"""Finding human faces, and 468 landmarks on each, with two small pretrained networks."""
