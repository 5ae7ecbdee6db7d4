"""A small convolutional network that corrects what the other priors have made."""
