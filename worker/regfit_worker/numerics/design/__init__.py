"""The design matrix, and passes over its rows."""
