"""Converts cells to typed columns, for files and JSON alike."""
