"""Accelerates small predict and infer requests. The server is complete without this package."""
