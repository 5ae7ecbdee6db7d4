"""The image is a sum of a few waves."""
