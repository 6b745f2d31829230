"""The solvers that minimize J."""
