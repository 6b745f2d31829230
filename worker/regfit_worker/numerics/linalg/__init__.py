"""Dense factorizations."""
