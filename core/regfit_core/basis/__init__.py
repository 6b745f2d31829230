"""The terms φ(x) of a model."""
