"""Scoring for predict and infer, independent of the web framework."""
