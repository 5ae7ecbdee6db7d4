"""The training of recon.priors.network."""
