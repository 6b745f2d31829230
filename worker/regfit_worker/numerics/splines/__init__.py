"""Penalized splines: their priors, their smoothing, and the choice of pairs."""
