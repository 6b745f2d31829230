"""Splits the rows into training and held-out sets for cross-validation."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

DEFAULT_FOLDS = 5
_MAX_LEAVE_ONE_OUT_ROWS = 10
_MAX_BALANCED_GROUPS = 10_000

RowIndexes = NDArray[np.integer[Any]]


class Fold(NamedTuple):
    """Indexes into `Split.parts`. `training` need not be the complement of `held_out`."""

    training: Sequence[int]
    held_out: int


class Split(NamedTuple):
    """`parts` are disjoint sets of rows. Folds that share a part share its blocks and sums."""

    parts: Sequence[RowIndexes]
    folds: Sequence[Fold]


class Splitter(Protocol):
    def split(self, target: NDArray[Any]) -> Split | None:
        """None if there are too few rows to hold any out."""


@dataclass(frozen=True)
class ShuffledSplitter:
    """Shuffled folds, stratified by class. The rows of each of `groups` stay in one fold."""

    fold_count: int | None
    seed: int
    class_count: int = 0
    groups: RowIndexes | None = None

    def split(self, target: NDArray[Any]) -> Split | None:
        groups, class_count = self.groups, self.class_count
        if groups is not None:
            group_target = np.empty(groups.max() + 1, target.dtype)
            group_target[groups] = target
            target = group_target
        sizes = [int(np.count_nonzero(target == code)) for code in range(class_count)]
        sizes = sizes or [len(target)]
        testable = sum(size for size in sizes if size > 1)
        if not testable:
            return None
        default = testable if testable <= _MAX_LEAVE_ONE_OUT_ROWS else DEFAULT_FOLDS
        count = min(testable, self.fold_count or default)

        generator = np.random.default_rng(self.seed % 2**64)
        fold_of_row = np.full(len(target), count, np.min_scalar_type(count))
        cycle = np.arange(count, dtype=fold_of_row.dtype)
        for code, size in enumerate(sizes):
            if size > 1:
                assignments = np.tile(cycle, size // count + 1)[:size]
                generator.shuffle(assignments)
                fold_of_row[target == code if class_count else slice(None)] = assignments
                # The next class continues the cycle, which balances the fold sizes.
                cycle = np.roll(cycle, -size)
        if groups is not None:
            fold_of_row = fold_of_row[groups]
        # The last part has the classes with one row, which are in every training set.
        parts = [np.flatnonzero(fold_of_row == k).astype(np.int32) for k in range(count + 1)]
        parts = [rows for rows in parts if len(rows)]
        folds = [Fold([i for i in range(len(parts)) if i != k], k) for k in range(count)]
        return Split(parts, folds)


@dataclass(frozen=True)
class GroupedSplitter:
    """Folds of about equal size, each holding whole `groups`, which count from 0."""

    fold_count: int | None
    seed: int
    class_count: int
    groups: RowIndexes

    def split(self, target: NDArray[Any]) -> Split | None:
        sizes = np.bincount(self.groups)
        count = min(len(sizes), self.fold_count or DEFAULT_FOLDS)
        order = np.random.default_rng(self.seed).permutation(len(sizes))
        order = order[np.argsort(-sizes[order], kind="stable")]
        fold_of_group = np.empty(len(sizes), np.intp)
        # Each large group goes to the smallest fold, and the others to each fold in turn.
        fold_of_group[order] = np.arange(len(sizes)) % count
        loads = [(0, fold) for fold in range(count)]
        for group in order[:_MAX_BALANCED_GROUPS].tolist():
            load, fold_of_group[group] = loads[0]
            heapq.heapreplace(loads, (load + int(sizes[group]), loads[0][1]))
        fold_of_row = fold_of_group[self.groups]
        parts = [np.flatnonzero(fold_of_row == k).astype(np.int32) for k in range(count)]
        folds = [Fold([i for i in range(count) if i != k], k) for k in range(count)]
        return _keep_trainable_folds(parts, folds, target, self.class_count)


@dataclass(frozen=True)
class TimeSplitter:
    """Each fold is tested on rows later than all its training rows. NaN is in no fold."""

    fold_count: int | None
    class_count: int
    times: NDArray[np.float64]

    def split(self, target: NDArray[Any]) -> Split | None:
        ordered = np.sort(self.times[~np.isnan(self.times)])
        part_count = (self.fold_count or DEFAULT_FOLDS) + 1
        # The first part has at least two rows, since one determines no slope.
        starts = np.maximum(2, np.arange(1, part_count) * len(ordered) // part_count)
        starts = ordered.searchsorted(ordered[starts[starts < len(ordered)] - 1], "right")
        bounds = [-np.inf, *np.unique(ordered[starts[starts < len(ordered)]]), np.inf]
        parts = [
            np.flatnonzero((self.times >= low) & (self.times < high)).astype(np.int32)
            for low, high in pairwise(bounds)
        ]
        folds = [Fold(range(k), k) for k in range(1, len(parts))]
        return _keep_trainable_folds(parts, folds, target, self.class_count)


def _keep_trainable_folds(
    parts: Sequence[RowIndexes], folds: Sequence[Fold], target: NDArray[Any], class_count: int
) -> Split | None:
    """A fold whose training rows lack a class has no optimum."""
    if class_count:
        counts = np.array([np.bincount(target[rows], minlength=class_count) for rows in parts])
        folds = [fold for fold in folds if counts[list(fold.training)].sum(axis=0).all()]
    folds = [fold for fold in folds if fold.training]
    return Split(parts, folds) if folds else None
