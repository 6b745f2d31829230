"""One indicator term for each level of a category."""

from collections.abc import Sequence

import numpy as np

from regfit_core.basis.terms import Codes, Floats
from regfit_core.specs.fit import Label


class IndicatorTerms:
    """A missing or unseen level expands to `frequencies`, the levels' fractions in training."""

    def __init__(self, input_name: str, levels: Sequence[Label], frequencies: Floats) -> None:
        self.input_name = input_name
        self.levels = levels
        self.frequencies = frequencies
        self.width = len(levels)

    def list_names(self) -> list[str]:
        return [f"{self.input_name}={level}" for level in self.levels]

    def expand(self, block: Floats, codes: Codes) -> None:
        np.equal(np.arange(self.width)[:, None], codes, out=block)
        if codes.min() < 0:
            block[:, codes < 0] = self.frequencies[:, None]

    def compute_scores(self, coefficients: Floats, codes: Codes) -> Floats:
        """By lookup, so that the cost does not grow with the levels."""
        if codes.min(initial=0) < 0:
            mean = coefficients @ self.frequencies
            coefficients = np.column_stack([coefficients, mean, mean])
        return coefficients.take(codes, axis=1)
