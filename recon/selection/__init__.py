"""What the data choose: the noise, the outliers, the weights of the priors, and the error bars."""
