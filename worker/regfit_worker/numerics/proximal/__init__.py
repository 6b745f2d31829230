"""Fits with an L1 penalty or bounds, and fits too wide for a Hessian."""
