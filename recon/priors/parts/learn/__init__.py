"""From boxes to aligned examples, and from examples to a model."""
