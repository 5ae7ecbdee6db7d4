"""Where a picture lies in another: poses, sampling, and the one alignment."""
