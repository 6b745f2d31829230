"""Parses a single cell."""
