"""What is known about images before any part is: one file a prior."""
