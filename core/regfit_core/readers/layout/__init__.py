"""Finds the table among the rows of a text file or a sheet."""
