"""Whether a fit is short, judged at submission. A short job never waits behind long ones."""

import math

from regfit_core.specs.fit import FitSpec

MAX_SHORT_JOB_S = 0.25

# Rough rates of one core: the overhead of a solver's step, a cell of the design, a multiply-add.
_STEP_S, _CELL_S, _FLOP_S = 3e-5, 4e-9, 5e-11
_SPLINE_INPUT_S, _SPLINE_CELL_S, _LEVELS_PER_INPUT = 0.03, 2e-5, 5
_NEWTON_STEPS, _DESCENT_STEPS = 6, 3_000
_SEARCHED_DEGREE, _SEARCHED_LAMBDAS = 4, 10


def estimate_fit_seconds(
    spec: FitSpec, row_count: int, numeric_count: int, level_count: int, class_count: int
) -> float:
    """An order of magnitude. A worker moves a job to the long queue if this is far too low."""
    if spec.basis != "polynomial":
        input_count = numeric_count + level_count / _LEVELS_PER_INPUT
        return (
            (_SPLINE_INPUT_S + row_count * _SPLINE_CELL_S) * input_count * max(class_count - 1, 1)
        )
    degrees = spec.degree if isinstance(spec.degree, list) else [spec.degree]
    degree = max(_SEARCHED_DEGREE if each == "auto" else int(each) for each in degrees)
    term_count = min(math.comb(numeric_count + degree, degree), 10**6) + level_count
    width = term_count * max(class_count - 1, 1)

    candidate_count = len(degrees) * (len(spec.lambda_) if isinstance(spec.lambda_, list) else 1)
    candidate_count *= len(spec.l1_ratios)
    step_count = candidate_count * (1 if spec.kind == "linear" else _NEWTON_STEPS)
    if spec.folds or candidate_count > 1 or "auto" in (spec.degree, spec.lambda_):
        step_count *= 1 + (spec.folds or 5)
    if spec.lambda_ == "auto" and spec.kind != "linear":
        step_count *= _SEARCHED_LAMBDAS
    if any(spec.l1_ratios):
        step_count *= _SEARCHED_LAMBDAS

    pass_s = _STEP_S + row_count * width * _CELL_S
    seconds = step_count * (pass_s + (row_count + 10 * width) * width**2 * _FLOP_S)
    if spec.solver == "gradient_descent":
        seconds += candidate_count * (spec.max_iterations or _DESCENT_STEPS) * pass_s
    return seconds
