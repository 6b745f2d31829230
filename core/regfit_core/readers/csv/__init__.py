"""Reads delimited and aligned text."""
