"""A fill as a value and one function: a measurement, priors and a schedule, and `solve`."""
