"""Fits a spline model: knots, then pairs and smoothing on a sample, then θ on all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regfit_core.basis.axes import Axis
from regfit_core.basis.terms import Floats
from regfit_worker.numerics.solvers.base import SolverOptions
from regfit_worker.numerics.solvers.lbfgs_iteration import LbfgsResult, iterate_lbfgs
from regfit_worker.numerics.splines.curvature import (
    InverseCurvature,
    compute_diagonal,
)
from regfit_worker.numerics.splines.modes import Modes, build_level_modes, build_numeric_modes
from regfit_worker.numerics.splines.monotone import MonotoneConstraints
from regfit_worker.numerics.splines.objective import SplineObjective
from regfit_worker.numerics.splines.screening import score_pairs, select_pairs
from regfit_worker.numerics.splines.smooth import Smooth
from regfit_worker.numerics.splines.smoothing import Smoothing, SplineProblem

DEFAULT_TOLERANCE = 1e-9
_MAX_SAMPLE_ROWS = 100_000
# From this many rows, a fold's sample is as large as that of all rows, so its choice stands.
_MIN_SETTLED_ROWS = 125_000
_MIN_KNOTS, _MAX_KNOTS, _ROWS_PER_KNOT = 16, 128, 8
_PAIR_KNOTS, _ROUGH_PAIR_KNOTS = 16, 48
# Each interval of a monotone input is a constraint, and the cost grows with their cube.
_MONOTONE_KNOTS, _MONOTONE_PAIR_KNOTS = 24, 6
_SCREENING_ROUNDS = 4
_MAX_SCREENED_AXES, _MAX_SCREENED_LEVELS = 30, 64
# Pairs stop being added at this many terms, so that a model stays quick to load and send.
_MAX_TERMS = 16_000
_UPDATES_PER_ROUND, _FINAL_UPDATES = 4, 6


@dataclass(frozen=True)
class SplineFit:
    objective: SplineObjective
    beta: Floats
    result: LbfgsResult
    inverse: InverseCurvature
    dispersion: float
    lambdas: list[float]


class SplineFitter:
    """Learns only from `rows`. `lambda_` is for all smooths. `on_stage` gets the fraction done."""

    def __init__(
        self,
        problem: SplineProblem,
        rows: NDArray[np.integer[Any]],
        lambda_: float | None,
        on_stage: Callable[[float], None],
    ) -> None:
        self._problem, self._rows, self._on_stage = problem, rows, on_stage
        self._sample, self._lambda = rows, lambda_
        if len(rows) > _MAX_SAMPLE_ROWS:
            self._sample = np.sort(np.random.default_rng(0).choice(rows, _MAX_SAMPLE_ROWS, False))
        self.smoothing = Smoothing(problem, self._sample)
        modes = [
            replace(each, smooths_ranks=lambda_ is None and each.has_line)
            for each in self._build_modes()
        ]
        # The curves together start with a signal about as strong as the noise.
        strength = self.smoothing.unit_variance / max(1, len(modes))
        self._curves = [Smooth.create((each,), strength, len(problem.intercept)) for each in modes]
        self.smoothing.smooths = list(self._curves)
        side = max(4, int(len(self._sample) ** 0.5 / 2))
        self._coarse = {s.key[0]: s.modes[0].thin(min(side, _PAIR_KNOTS)) for s in self._curves}
        self._fine = {s.key[0]: s.modes[0].thin(min(side, _ROUGH_PAIR_KNOTS)) for s in self._curves}
        for key in ((name, None) for name in problem.monotone):
            if key in self._coarse:
                self._coarse[key] = self._fine[key] = self._coarse[key].thin(_MONOTONE_PAIR_KNOTS)
        self.smoothing.named_keys = [
            keys
            for pair in problem.named_pairs
            if set(keys := tuple((name, None) for name in pair)) <= self._coarse.keys()
        ]

    def select_smooths(self, earlier: Sequence[Smooth] = ()) -> None:
        """Chooses pairs and smoothing. `earlier` is that choice on a subset of these rows."""
        round_count = _SCREENING_ROUNDS * self._problem.finds_pairs
        if earlier:
            self._adopt_smooths(earlier)
            round_count = min(1, round_count)
            if len(self._rows) >= _MIN_SETTLED_ROWS:
                self.smoothing.update(1)
                return
        objective = self.smoothing.update(2 if earlier else _UPDATES_PER_ROUND + 1)
        for index in range(max(round_count, bool(self.smoothing.named_keys))):
            self._on_stage((index + 1) / (round_count + 2))
            if not (pairs := self._find_pairs(objective)):
                break
            self.smoothing.smooths += pairs
            objective = self.smoothing.update(_UPDATES_PER_ROUND)
        self.smoothing.update(_FINAL_UPDATES)

    def solve(self, options: SolverOptions) -> SplineFit:
        """θ on all rows."""
        lambda_ = self._lambda
        objective = self.smoothing.get_objective()
        self.smoothing.set_ridge(objective, lambda_)
        gamma = self.smoothing.gather_gamma()
        curvature = self.smoothing.get_curvature(objective, gamma)
        if is_sampled := self._sample is not self._rows:
            self.smoothing.release_blocks()
            sample_weight, objective = (
                objective.total_weight,
                self.smoothing.build_objective(self._rows),
            )
            self.smoothing.set_ridge(objective, lambda_)
            factor = objective.total_weight / sample_weight
            curvature = curvature.rescale(factor, compute_diagonal(objective, gamma))
        if self._problem.monotone or not is_sampled:
            gamma[:, 1:], gamma[:, 0] = 0.0, self._problem.intercept
        inverse = InverseCurvature(curvature, objective.ridge)
        constraints = MonotoneConstraints(objective, self._problem.monotone)
        tolerance, start = options.tolerance or DEFAULT_TOLERANCE, objective.evaluate(gamma)
        # An exact fit has J near 0, which no relative tolerance can reach.
        floor = 1e-6 * objective.compute_cost(start)
        project = constraints.project if self._problem.monotone else None
        result = iterate_lbfgs(
            objective,
            start,
            inverse.solve,
            lambda cost: tolerance * max(cost, floor),
            options,
            project,
        )
        self.smoothing.record_degrees_of_freedom(objective, inverse)
        beta = constraints.repair(objective.compute_beta(result.last.gamma))
        lambdas = [
            lambda_ or float(each.difference_variances.sum() / (1 / objective.ridge[modes]).sum())
            for each, modes in zip(self.smoothing.smooths, objective.slices, strict=True)
        ]
        return SplineFit(objective, beta, result, inverse, self.smoothing.dispersion, lambdas)

    def _build_modes(self) -> list[Modes]:
        problem, modes = self._problem, []
        numbers, codes = iter(problem.columns.numbers), iter(problem.columns.codes)
        level_count = sum(len(each.get("levels", "")) + 2 for each in problem.inputs)
        affordable = (min(problem.max_terms, _MAX_TERMS) - level_count) // (2 * len(problem.inputs))
        count = max(
            2, min(_MAX_KNOTS, max(_MIN_KNOTS, len(self._sample) // _ROWS_PER_KNOT), affordable)
        )
        for entry in problem.inputs:
            name = entry["name"]
            if entry["type"] == "category":
                values = next(codes)[self._rows]
                modes += build_level_modes(Axis(name, levels=entry["levels"]), values)
            else:
                values = next(numbers)[self._rows if entry.get("missing_term") else self._sample]
                # A cycle would break a direction.
                is_free = name not in problem.monotone
                knot_count = count if is_free else min(count, _MONOTONE_KNOTS)
                modes += build_numeric_modes(entry, values, knot_count, is_free)
            if entry.get("missing_term"):
                is_missing = values < 0 if entry["type"] == "category" else np.isnan(values)
                modes += build_level_modes(Axis(name, "missing"), is_missing.view(np.int8))
        return modes

    def _adopt_smooths(self, earlier: Sequence[Smooth]) -> None:
        curves = {each.key: each for each in self._curves}
        for each in earlier:
            smooth = curves.get(each.key)
            if smooth is None and set(each.key) <= self._coarse.keys():
                is_fine = any(
                    m.axis.knots is not None and not m.axis.part and m.axis.width > _PAIR_KNOTS
                    for m in each.modes
                )
                modes = tuple((self._fine if is_fine else self._coarse)[key] for key in each.key)
                self.smoothing.smooths.append(
                    smooth := Smooth.create(
                        modes, self.smoothing.unit_variance, len(self.smoothing.intercept)
                    )
                )
            if smooth and smooth.strengths.shape == each.strengths.shape:
                smooth.strengths = each.strengths

    def _find_pairs(self, objective: SplineObjective) -> list[Smooth]:
        present = {frozenset(each.key) for each in self.smoothing.smooths}
        named = [keys for keys in self.smoothing.named_keys if frozenset(keys) not in present]
        present.update(map(frozenset, named))
        curves = [
            each
            for each in self._curves
            if each.modes[0].axis.knots is not None or each.width <= _MAX_SCREENED_LEVELS
        ]
        curves.sort(
            key=lambda each: -np.square(each.to_values(each.gamma)).sum(0) @ each.modes[0].masses
        )
        screened = {
            each.key[0] for each in curves[: _MAX_SCREENED_AXES * self._problem.finds_pairs]
        }
        candidates = named + [
            (first, second)
            for first, second in combinations((key for key in self._coarse if key in screened), 2)
            if frozenset((first, second)) not in present
            and not (first[0] == second[0] and "missing" in (first[1], second[1]))
        ]
        if not candidates:
            return []
        pairs = [(self._coarse[first], self._coarse[second]) for first, second in candidates]
        scores = score_pairs(
            objective,
            self.smoothing.gather_gamma(objective.smooths),
            self.smoothing.dispersion,
            pairs,
        )
        found = [each.smooth for each in scores[: len(named)]]
        room = (
            min(self._problem.max_terms, _MAX_TERMS)
            - sum(s.width for s in self.smoothing.smooths + found)
            - 1
        )
        for smooth, _, is_rough in select_pairs(
            scores[len(named) :],
            max(3, len(screened)),
            len(self.smoothing.smooths) - len(self._curves),
        ):
            if is_rough:
                modes = tuple(self._fine[key] for key in smooth.key)
                fine = Smooth.create(modes, 0.0, len(self.smoothing.intercept))
                fine.strengths = smooth.strengths
                smooth = fine if 2 * fine.width <= room else smooth
            if smooth.width <= room:
                found.append(smooth)
                room -= smooth.width
        return found
