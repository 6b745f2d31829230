"""Ridge fits with categories, from raw columns to θ. Each peer is timed once per tolerance."""

import time
from functools import partial

import numpy as np
import pandas as pd
from glum import GeneralizedLinearRegressor, TweedieDistribution
from scipy import sparse
from sklearn.linear_model import Ridge, TweedieRegressor

from benchmarks.harness import format_duration, format_ratio, measure_interleaved
from benchmarks.solvers import LAMBDA, MAX_RELATIVE_EXCESS, fit_regfit, limit_blas_threads
from regfit_core.families import get_family
from regfit_core.preparation.training_data import TrainingData
from regfit_core.tables.table import Column, ColumnFormat

ROW_COUNT = 1_000_000
POWERS = {"poisson": 1, "gamma": 2, "tweedie": 1.5}
TOLERANCES = (1e-3, 1e-4, 1e-5, 1e-6, 1e-8)
COLUMNS = ("fit", "regfit", "fastest peer", "times faster")


def generate_table(kind, level_counts):
    """Four numbers, and categories whose levels have unequal frequencies."""
    random = np.random.default_rng(0)
    numbers = random.normal(size=(4, ROW_COUNT))
    codes = [(count * random.random(ROW_COUNT) ** 2).astype(np.int32) for count in level_counts]
    scores = np.array([0.3, -0.2, 0.1, 0.05]) @ numbers - 1
    for column, count in zip(codes, level_counts, strict=True):
        scores += random.normal(0, 0.2, count)[column]
    y = {
        "linear": lambda: scores + random.normal(size=ROW_COUNT),
        "poisson": lambda: random.poisson(np.exp(scores)) * 1.0,
        "gamma": lambda: random.gamma(2, np.exp(scores) / 2),
        "tweedie": lambda: random.gamma(random.poisson(np.exp(scores)), 1.0),
    }[kind]()
    return numbers, codes, y


def encode_sparse(numbers, codes, level_counts):
    """Directly from the codes, which is faster than OneHotEncoder."""
    starts = np.cumsum([len(numbers), *level_counts], dtype=np.int32)
    indexes = [np.full(ROW_COUNT, index, np.int32) for index in range(len(numbers))]
    indexes += [column + start for column, start in zip(codes, starts, strict=False)]
    values = np.column_stack([*numbers, np.ones((ROW_COUNT, len(codes)))])
    pointers = np.arange(0, values.size + 1, len(indexes), dtype=np.int32)
    matrix = values.ravel(), np.column_stack(indexes).ravel(), pointers
    return sparse.csr_array(matrix, shape=(ROW_COUNT, starts[-1]))


def time_fastest_peer(peers, compute_excess):
    """The seconds and name of the fastest of `peers`, at its loosest sufficient tolerance."""
    best = (np.inf, "none")
    for name, fit in peers.items():
        for tolerance in TOLERANCES:
            start = time.perf_counter()
            model = fit(tolerance)
            seconds, excess = time.perf_counter() - start, compute_excess(model)
            assert excess > -1e-9, f"{name} found a lower J than regfit"
            if excess <= MAX_RELATIVE_EXCESS:
                best = min(best, (seconds, name))
            if excess <= MAX_RELATIVE_EXCESS or seconds > best[0]:
                break
    return best


def report_row(report, label, ours, peer_s, peer_name):
    with limit_blas_threads("regfit"):
        seconds = measure_interleaved({"regfit": ours}, budget_s=1, min_rounds=1)["regfit"]
    peer = f"{format_duration(peer_s)} ({peer_name})"
    report.print_row(label, format_duration(seconds), peer, format_ratio(peer_s / seconds))


def compare_fit(report, kind, level_counts):
    numbers, codes, y = generate_table(kind, level_counts)
    inputs = [Column(ColumnFormat(f"x{i}", "number"), each) for i, each in enumerate(numbers)]
    frame = pd.DataFrame({column.name: column.values for column in inputs})
    for index, (column, count) in enumerate(zip(codes, level_counts, strict=True)):
        inputs.append(Column(ColumnFormat(f"g{index}", "category"), column, tuple(range(count))))
        frame[f"g{index}"] = pd.Categorical.from_codes(column, range(count))
    data = TrainingData(tuple(inputs), Column(ColumnFormat("y", "number"), y))
    ours, encode = (
        partial(fit_regfit, kind, data, 1),
        partial(encode_sparse, numbers, codes, level_counts),
    )
    terms, alpha = encode(), LAMBDA / ROW_COUNT

    def compute_cost(theta):
        losses = get_family(kind).compute_losses((terms @ theta[1:] + theta[0])[None], y)
        return losses.sum() + LAMBDA / 2 * theta[1:] @ theta[1:]

    def fit_glum(tolerance):
        family = TweedieDistribution(POWERS[kind])
        options = {"link": "log", "alpha": alpha, "l1_ratio": 0, "gradient_tol": tolerance}
        return GeneralizedLinearRegressor(family=family, **options).fit(frame, y)

    def fit_scikit_learn(solver, tolerance):
        if kind == "linear":
            return Ridge(LAMBDA, solver=solver, tol=tolerance).fit(encode(), y)
        options = {"link": "log", "alpha": alpha, "solver": solver, "tol": tolerance}
        return TweedieRegressor(power=POWERS[kind], max_iter=1_000, **options).fit(encode(), y)

    # glum's IRLS would form a Hessian of 52,000² for the linear fit.
    peers = {} if kind == "linear" else {"glum": fit_glum}
    for solver in ("sparse_cg", "lsqr") if kind == "linear" else ("newton-cholesky", "lbfgs"):
        peers[f"scikit-learn {solver}"] = partial(fit_scikit_learn, solver)
    optimum = compute_cost(ours())
    fastest = time_fastest_peer(
        peers, lambda model: compute_cost(np.append(model.intercept_, model.coef_)) / optimum - 1
    )
    label = f"{kind}, {ROW_COUNT:,} rows, 4 numbers and {sum(level_counts):,} levels"
    report_row(report, label, ours, *fastest)


def run(report):
    report.print_section("Ridge with categories, from raw columns to θ", *COLUMNS)
    for kind in POWERS:
        compare_fit(report, kind, (5, 10, 15, 25, 40, 55))
    compare_fit(report, "linear", (50_000, 2_000))
