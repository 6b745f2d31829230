"""The axes of a spline model's terms: the knots of a numeric input, or the levels of a category."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from regfit_core.basis.terms import Floats
from regfit_core.specs.fit import Label

Part = Literal["missing", "season", "weekday", "hour"]

YEAR_DAYS = 365.2425
# From days since Thursday 1970-01-01, to days into the year, days since Monday, and hours.
DATE_PARTS: dict[str, Callable[[Floats], Floats]] = {
    "season": lambda days: days % YEAR_DAYS,
    "weekday": lambda days: (np.floor(days) + 3) % 7,
    "hour": lambda days: days % 1 * 24,
}
_BUCKET_COUNT = 2_048


@dataclass(frozen=True, eq=False)
class Axis:
    """A function along it is linear between its `knots`, or has a value for each of `levels`.

    With a `part`, the axis is derived from the input. "missing" has the levels false and true.
    """

    input_name: str
    part: Part | None = None
    knots: Floats | None = None
    levels: Sequence[Label] = (False, True)
    is_date: bool = False

    @property
    def width(self) -> int:
        return len(self.levels if self.knots is None else self.knots)

    @property
    def name(self) -> str:
        return f"{self.part}({self.input_name})" if self.part else self.input_name

    def list_names(self) -> list[str]:
        if self.knots is None:
            return [f"{self.name}={level}" for level in self.levels]
        if self.is_date and not self.part:
            times = (self.knots * 86_400).round().astype("datetime64[s]")
            return [f"{self.name}[{str(time).removesuffix('T00:00:00')}]" for time in times]
        return [f"{self.name}[{knot:.15g}]" for knot in self.knots.tolist()]

    def serialize(self) -> dict[str, Any]:
        knots = None if self.knots is None else self.knots.tolist()
        fields = {"input": self.input_name, "part": self.part, "knots": knots}
        return {key: value for key, value in fields.items() if value is not None}


class KnotLocator:
    """Finds each value's interval on many axes at once, so its overhead does not grow with them.

    A table of equal buckets settles most values, at a quarter of the cost of a binary search.
    """

    def __init__(self, knots: Sequence[Floats]) -> None:
        counts = [len(each) for each in knots]
        self._knots = np.concatenate([np.empty(0), *knots])
        self._first = (np.cumsum(counts, dtype=np.intp) - counts).astype(np.intp)[:, None]
        last = self._first + np.array(counts, np.intp)[:, None] - 1
        self._low, self._high = self._knots[self._first], self._knots[last]
        self._range = self._high - self._low
        self._widths = np.diff(self._knots, append=0.0)
        # An axis's last interval includes its end.
        self._ends = np.roll(self._knots, -1)
        self._ends[last - 1] = np.inf
        # Complex numbers sort by their real part first, here the axis.
        self._keys = np.repeat(np.arange(len(knots)), counts) + 0j
        self._keys.imag = self._ends
        self._keys.imag[last] = np.inf
        self._bucket_starts = np.arange(len(knots))[:, None] * (_BUCKET_COUNT + 1)
        self._intervals = np.zeros((len(knots), _BUCKET_COUNT + 1), np.intp) + self._first
        for intervals, each in zip(self._intervals, knots, strict=True):
            inner = ((each[1:-1] - each[0]) / (each[-1] - each[0]) * _BUCKET_COUNT).astype(np.intp)
            intervals += inner.searchsorted(np.arange(_BUCKET_COUNT + 1))

    def locate(self, values: Floats) -> tuple[NDArray[np.intp], Floats]:
        """For `values` with a row per axis: the knot below, and the fraction to the next one."""
        values = np.minimum(np.maximum(values, self._low), self._high)
        buckets = ((values - self._low) / self._range * _BUCKET_COUNT).astype(np.intp)
        buckets += self._bucket_starts
        intervals = self._intervals.take(buckets)
        if len(unsettled := np.flatnonzero(values >= self._ends.take(intervals))):
            keys = unsettled // values.shape[1] + 1j * values.take(unsettled)
            intervals.put(unsettled, self._keys.searchsorted(keys, "right"))
        values -= self._knots.take(intervals)
        values /= self._widths.take(intervals)
        intervals -= self._first
        return intervals, values
