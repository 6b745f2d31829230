"""Model selection: splitters, cross-validation, and the searches for λ and the degree."""
