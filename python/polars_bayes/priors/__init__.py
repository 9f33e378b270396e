"""Priors, the likelihoods that they go with, and how they line up with a model's terms."""
