"""Selects and checks the columns that a fit or a score uses."""
