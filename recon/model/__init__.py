"""The model of a fill, which is a measurement, priors and a schedule, and the function that solves it."""
