"""Part templates: learning them from examples, finding them in sparse data, and painting them in."""
