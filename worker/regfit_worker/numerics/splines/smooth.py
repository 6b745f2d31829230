"""One smooth in the coordinates γ of its modes, with the prior that serves as its penalty.

The prior variance of a mode is a sum of spectra, from a smooth one to a rough one. The data
choose their strengths, so a curve can be a line, a gentle bend, or have steps and spikes.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from numpy.typing import NDArray

from regfit_core.basis.terms import Floats
from regfit_worker.numerics.splines.modes import Modes


@dataclass(eq=False)
class Smooth:
    """The penalty is ½ Σ γ² / `variances`. `gamma` has a row per output."""

    modes: tuple[Modes, ...]
    strengths: Floats
    gamma: Floats
    effective_degrees_of_freedom: float = 0.0

    @classmethod
    def create(cls, modes: tuple[Modes, ...], strength: float, output_count: int) -> Smooth:
        smooth = cls(modes, np.empty(0), np.empty(0))
        smooth.strengths = np.full(len(smooth.spectra), strength)
        smooth.gamma = np.zeros((output_count, smooth.spectra.shape[1]))
        return smooth

    @property
    def key(self) -> tuple[tuple[str, str | None], ...]:
        """The same for smooths of the same inputs on other rows."""
        return tuple((each.axis.input_name, each.axis.part) for each in self.modes)

    @property
    def width(self) -> int:
        return math.prod(each.axis.width for each in self.modes)

    @cached_property
    def spectra(self) -> Floats:
        """A row each. The last is the roughest."""
        first, last = self.modes[0], self.modes[-1]
        frequencies = reduce(np.multiply.outer, (each.frequencies for each in self.modes))
        is_wave = reduce(np.multiply.outer, (each.is_wave for each in self.modes))
        if (highest := frequencies.max()) == 1:
            return np.ones((1, frequencies.size))
        roughest = is_wave / highest
        if len(self.modes) == 1:
            spectra = [1.0 * ~is_wave, is_wave / frequencies**4]
        else:
            spectra = [1 / frequencies**4]
            if min(first.frequencies.max(), last.frequencies.max()) > 1:
                # Isotropic, as for a longitude and a latitude.
                roughest = 2 * is_wave / np.add.outer(first.frequencies**2, last.frequencies**2)
        spectra += [is_wave / frequencies**2, roughest]
        return np.array([each.ravel() for each in spectra])

    @property
    def variances(self) -> Floats:
        return np.asarray(self.strengths @ self.spectra)

    @property
    def difference_variances(self) -> Floats:
        """Those of the penalty ½ Σ (θₖ₊₁ − θₖ)², or of its product over both axes."""
        penalties = (each.difference_penalties for each in self.modes)
        return np.asarray(1 / reduce(np.multiply.outer, penalties).ravel())

    def to_values(self, gamma: Floats) -> Floats:
        return self._apply(Modes.to_values, gamma, len(self.modes[0].frequencies))

    def to_modes(self, sums: Floats) -> Floats:
        return self._apply(Modes.to_modes, sums, self.modes[0].axis.width)

    def sum_squares(self, weights: Floats) -> Floats:
        return self._apply(Modes.sum_squares, weights, self.modes[0].axis.width)

    def select(self, modes: NDArray[np.intp]) -> Floats:
        """The values of `modes`, a column each."""
        if len(self.modes) == 1:
            return self.modes[0].select(modes)
        first, second = np.divmod(modes, len(self.modes[1].frequencies))
        values = self.modes[0].select(first)[:, None] * self.modes[1].select(second)
        return values.reshape(self.width, len(modes))

    def _apply(
        self, function: Callable[[Modes, Floats], Floats], rows: Floats, size: int
    ) -> Floats:
        """`function` along each axis of the flat tables in `rows`, whose first has `size`."""
        if len(self.modes) == 1:
            return function(self.modes[0], rows)
        tables = function(self.modes[1], rows.reshape(len(rows), size, -1))
        return function(self.modes[0], tables.mT).mT.reshape(len(rows), -1)
