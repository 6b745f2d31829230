"""Chooses how a fit is validated: on shuffled, grouped or later rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from regfit_core.model.model import Validation
from regfit_core.preparation.training_data import TrainingData
from regfit_core.specs.fit import FitSpec
from regfit_core.tables.table import Column
from regfit_worker.numerics.design.matrix import Columns
from regfit_worker.selection.duplicates import group_duplicates
from regfit_worker.selection.splitters import GroupedSplitter, ShuffledSplitter, Split, TimeSplitter

# With fewer, rows could be sorted by chance, or a fold would extrapolate from one date.
_MIN_DISTINCT_DATES = 6
# A spline model's folds are costly, so it uses only as many as hold out this many rows.
_MIN_HELD_OUT_ROWS = 1_000
_MIN_DEPENDENT_FOLDS = 3


class ValidationPlan(NamedTuple):
    """`copies` gives the copies of a row the same index. Only a shuffled plan looks for them."""

    split: Split | None = None
    method: str = "shuffled"
    column: str | None = None
    copies: NDArray[np.intp] | None = None

    def describe(self) -> Validation | None:
        if self.split is None:
            return None
        return {"method": self.method, "folds": len(self.split.folds), "column": self.column}

    def keep_last_folds(self) -> ValidationPlan:
        if self.split is None:
            return self
        parts, folds = self.split
        sizes = np.cumsum([len(parts[fold.held_out]) for fold in reversed(folds)])
        count = int(sizes.searchsorted(_MIN_HELD_OUT_ROWS)) + 1
        count = max(count, 1 if self.method == "shuffled" else _MIN_DEPENDENT_FOLDS)
        return self._replace(split=Split(parts, folds[-count:]))


def plan_validation(
    spec: FitSpec, data: TrainingData, columns: Columns, class_count: int
) -> ValidationPlan:
    if data.groups:
        # A row with no group is a group of its own.
        codes = data.groups.values.astype(np.intp)
        codes[codes < 0] = len(data.groups.levels) + np.arange(np.count_nonzero(codes < 0))
        split = GroupedSplitter(spec.folds, spec.seed, class_count, codes).split(columns.target)
        return ValidationPlan(split, "grouped", data.groups.name)
    if times := data.times or next(
        (c for c in data.inputs if not spec.shuffle and _sorts_rows(c)), None
    ):
        split = TimeSplitter(spec.folds, class_count, times.values).split(columns.target)
        if split or data.times:
            return ValidationPlan(split, "time", times.name)
    copies = group_duplicates(columns, class_count)
    split = ShuffledSplitter(spec.folds, spec.seed, class_count, copies).split(columns.target)
    return ValidationPlan(split, copies=copies)


def _sorts_rows(column: Column) -> bool:
    """Whether it is a date by which the rows ascend or descend."""
    if column.format.type != "date":
        return False
    steps = np.diff(column.values[~np.isnan(column.values)])
    counts = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    return bool(min(counts) == 0 and max(counts) >= _MIN_DISTINCT_DATES - 1)
