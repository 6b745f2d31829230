"""The terms of a spline model: an intercept, then a table of values for each smooth.

A smooth has one axis or two. Its coefficients are its values at the knots and levels, so a row has
at most four nonzero terms in it. It averages zero, and adds nothing for an unknown level.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regfit_core.basis.axes import DATE_PARTS, Axis, KnotLocator
from regfit_core.basis.terms import MAX_BATCH_ROWS, Codes, Floats, Rows
from regfit_core.tables.table import MISSING_CODE

type Smooth = tuple[Axis, ...]
type Inputs = Sequence[Mapping[str, Any]]
# A block's temporaries fit in the L2 cache.
_BLOCK_ENTRIES = 60_000


class SplineBasis:
    """`inputs` is the model's field. `slices` and `entry_slices` have one item per smooth."""

    def __init__(self, inputs: Inputs, smooths: Sequence[Smooth]) -> None:
        self.inputs = inputs
        self.smooths = smooths
        self.slices = _list_slices([math.prod(axis.width for axis in each) for each in smooths])
        self.width = self.slices[-1].stop if smooths else 1
        numeric = [each for each in inputs if each["type"] != "category"]
        self._minimum, self._maximum, self._mean = (
            np.array([each[key] for each in numeric], float)[:, None]
            for key in ("min", "max", "mean")
        )
        self._number_indexes = {each["name"]: i for i, each in enumerate(numeric)}
        categories = [each["name"] for each in inputs if each["type"] == "category"]
        self._code_indexes = {name: i for i, name in enumerate(categories)}

        unique = dict.fromkeys(axis for smooth in smooths for axis in smooth)
        self.axes = sorted(unique, key=lambda axis: axis.knots is None)
        knots = [axis.knots for axis in self.axes if axis.knots is not None]
        self._knot_axes, self._level_axes = self.axes[: len(knots)], self.axes[len(knots) :]
        self._locator = KnotLocator(knots)
        sources = [self._number_indexes[axis.input_name] for axis in self._knot_axes]
        self._sources = np.array(sources, np.intp)
        self._parts = [(i, axis.part) for i, axis in enumerate(self._knot_axes) if axis.part]
        self._plan_entries()

    @classmethod
    def deserialize(cls, inputs: Inputs, smooths: Inputs) -> SplineBasis:
        """From the model's fields of the same names."""
        by_name = {each["name"]: each for each in inputs}
        axes: dict[str, Axis] = {}

        def get_axis(fields: Mapping[str, Any]) -> Axis:
            source, part = by_name[fields["input"]], fields.get("part")
            knots = np.array(fields["knots"], float) if "knots" in fields else None
            levels = (False, True) if part else source.get("levels", ())
            axis = Axis(source["name"], part, knots, levels, source["type"] == "date")
            return axes.setdefault(repr(fields), axis)

        return cls(inputs, [tuple(map(get_axis, each["axes"])) for each in smooths])

    @property
    def block_row_count(self) -> int:
        return max(MAX_BATCH_ROWS, 256, _BLOCK_ENTRIES // self.entry_count)

    def list_names(self) -> list[str]:
        by_smooth = (product(*(axis.list_names() for axis in each)) for each in self.smooths)
        return ["1", *("*".join(names) for smooth in by_smooth for names in smooth)]

    def list_free_terms(self, with_base_levels: bool) -> NDArray[np.intp]:
        return np.arange(self.width)

    def list_interactions(self) -> list[list[str]]:
        pairs = (tuple(dict.fromkeys(axis.input_name for axis in each)) for each in self.smooths)
        return [list(pair) for pair in dict.fromkeys(pairs) if len(pair) == 2]

    def locate_rows(
        self, numbers: Sequence[Floats], codes: Sequence[Codes], rows: Rows
    ) -> tuple[NDArray[np.intp], Floats, bool]:
        """Each row's index on each of `axes`, and the weights of that index and of the next.

        Both have a last axis for constants. The flag says that a number is missing or out of range.
        """
        raw = np.array([each[rows] for each in numbers] or np.empty((0, len(codes[0][rows]))))
        is_unusual = np.count_nonzero((raw >= self._minimum) & (raw <= self._maximum)) < raw.size
        values = (np.where(np.isnan(raw), self._mean, raw) if is_unusual else raw)[self._sources]
        for index, part in self._parts:
            values[index] = DATE_PARTS[part](values[index])
        count = len(self._knot_axes)
        indexes = np.zeros((len(self.axes) + 1, raw.shape[1]), np.intp)
        weights = np.ones((2, *indexes.shape))
        indexes[:count], weights[1, :count] = self._locator.locate(values)
        weights[0, :count] -= weights[1, :count]
        if self._level_axes:
            for index, axis in enumerate(self._level_axes, count):
                if (source := self._code_indexes.get(axis.input_name)) is None:
                    indexes[index] = np.isnan(raw[self._number_indexes[axis.input_name]])
                else:
                    column = codes[source][rows]
                    indexes[index] = column == MISSING_CODE if axis.part else column
            weights[0, count:] = indexes[count:] >= 0
            np.maximum(indexes[count:], 0, out=indexes[count:])
        return indexes, weights, bool(is_unusual)

    def list_entries(
        self, indexes: NDArray[np.intp], weights: Floats
    ) -> tuple[NDArray[np.intp], Floats]:
        """The index and the value of each term that can be nonzero, shaped (entries, rows)."""
        cells = indexes.take(self._first_axes, axis=0)
        cells *= self._strides
        cells += indexes.take(self._second_axes, axis=0)
        terms = cells.take(self._entry_smooths, axis=0)
        terms += self._entry_terms
        weights = weights.reshape(-1, indexes.shape[1])
        values = weights.take(self._first_weights, axis=0)
        values *= weights.take(self._second_weights, axis=0)
        return terms, values

    def write_scores(
        self,
        scores: Floats,
        coefficients: Floats,
        numbers: Sequence[Floats],
        codes: Sequence[Codes],
        rows: slice,
    ) -> bool:
        """Returns whether a number is missing or outside the training range."""
        indexes, weights, is_unusual = self.locate_rows(numbers, codes, rows)
        terms, values = self.list_entries(indexes, weights)
        if scores.shape[1] <= MAX_BATCH_ROWS:
            np.vecdot(coefficients.take(terms.T, axis=1), values.T.copy(), out=scores)
        else:
            for row, theta in zip(scores, coefficients, strict=True):
                np.einsum("er,er->r", theta.take(terms), values, out=row)
        return is_unusual

    def compute_contributions(
        self, coefficients: Floats, numbers: Sequence[Floats], codes: Sequence[Codes], rows: Rows
    ) -> Floats:
        """Shaped (scores, inputs, rows). A pair's value is shared equally between its inputs."""
        terms, values = self.list_entries(*self.locate_rows(numbers, codes, rows)[:2])
        shares = np.zeros((len(self.inputs), self.entry_count))
        positions = {each["name"]: i for i, each in enumerate(self.inputs)}
        for smooth, entries in zip(self.smooths, self.entry_slices, strict=True):
            for axis in smooth:
                shares[positions[axis.input_name], entries] += 1 / len(smooth)
        return np.array([shares @ (theta.take(terms) * values) for theta in coefficients])

    def _plan_entries(self) -> None:
        """The intercept and a single axis are padded with the constant axis, to make two."""
        constant = len(self.axes)
        positions = {axis: i for i, axis in enumerate(self.axes)}
        corner_counts = [1 + (axis.knots is not None) for axis in self.axes] + [1]
        pairs: list[tuple[int, int, int]] = []
        entries, counts = [], []
        for smooth, terms in zip([(), *self.smooths], [slice(0, 1), *self.slices], strict=True):
            first, second = [*(positions[axis] for axis in smooth), constant, constant][:2]
            stride = smooth[1].width if smooth[1:] else 1
            corners = list(product(range(corner_counts[first]), range(corner_counts[second])))
            for i, j in corners:
                weights = first + i * (constant + 1), second + j * (constant + 1)
                entries.append((len(pairs), terms.start + i * stride + j, *weights))
            pairs.append((first, second, stride))
            counts.append(len(corners))
        self._first_axes, self._second_axes, strides = np.array(pairs, np.intp).T.copy()
        self._entry_smooths, first_terms, self._first_weights, self._second_weights = np.array(
            entries, np.intp
        ).T.copy()
        self._strides, self._entry_terms = strides[:, None], first_terms[:, None]
        self.entry_count, self.entry_slices = len(entries), _list_slices(counts[1:])


def _list_slices(sizes: Sequence[int]) -> list[slice]:
    """Consecutive, after the intercept."""
    return [slice(*bounds) for bounds in pairwise(accumulate(sizes, initial=1))]
