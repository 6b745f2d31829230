"""Writes output columns as JSON, CSV or Arrow."""
