"""Lasso searches and wide data, from raw columns to θ."""

from functools import partial

import numpy as np
from sklearn.linear_model import LassoCV, RidgeCV

from benchmarks.glm import COLUMNS, report_row, time_fastest_peer
from benchmarks.glmnet import TIMEOUT_S, run_glmnet
from benchmarks.harness import measure_interleaved
from benchmarks.solvers import MAX_RELATIVE_EXCESS, build_training_data, search_regfit
from regfit_core.specs.fit import FitSpec
from regfit_worker.fitting.preprocessing import PreparedData
from regfit_worker.numerics.objective.objective import Objective
from regfit_worker.numerics.proximal.solver import select_solver
from regfit_worker.numerics.solvers.base import RegularizationPath, SolverOptions

SEARCHES = [
    ("linear", 100_000, 100),
    ("linear", 20_000, 500),
    ("logistic", 100_000, 100),
    ("poisson", 100_000, 100),
]
GLMNET_FAMILIES = {"linear": "gaussian", "logistic": "binomial", "poisson": "poisson"}


def generate_sparse_problem(kind, row_count, input_count, smallest_ratio=1e-3):
    """Neighbouring inputs have a correlation of 0.5, and 20 have an effect. Also gives 100 λ."""
    random = np.random.default_rng(0)
    x = random.normal(size=(input_count, row_count))
    for index in range(1, input_count):
        x[index] = 0.5 * x[index - 1] + 0.75**0.5 * x[index]
    scores = random.normal(0, 0.2, 20) @ x[:: input_count // 20]
    y = {
        "linear": scores + random.normal(size=row_count),
        "logistic": (random.logistic(size=row_count) < scores) * 1.0,
        "poisson": random.poisson(np.exp(scores)) * 1.0,
    }[kind]
    return (
        x.T,
        y,
        (np.abs(x @ (y - y.mean())).max() * np.geomspace(1, smallest_ratio, 100)).tolist(),
    )


def build_lasso(kind, data):
    return PreparedData(FitSpec(kind, "y", standardize=False), data).build_problem(1, 1.0)


def trace_path(data, lambdas):
    problem = build_lasso("linear", data)
    gammas = select_solver(problem).solve_path(RegularizationPath(problem), lambdas)
    return problem.compute_theta(1.0, gammas)


def compute_excess(problem, x, y, lambda_, theta):
    """How far J is above its optimum at `lambda_` (relative)."""
    objective = Objective.from_lambda(problem, lambda_)
    optimum = select_solver(problem).solve(objective, SolverOptions()).j_history[-1] * len(y)
    losses = problem.family.compute_losses((x @ theta[1:] + theta[0])[None], y)
    return (losses.sum() + lambda_ * np.abs(theta[1:]).sum()) / optimum - 1


def time_glmnet(kind, problem, x, y, lambdas, is_validating):
    """A search runs only at the default threshold. If that is too loose, its time is a minimum."""
    for threshold in (1e-7,) if is_validating else (1e-7, 1e-9, 1e-11):
        result = run_glmnet(GLMNET_FAMILIES[kind], x, y, lambdas, is_validating, threshold)
        if result is None:
            return np.nan, f"glmnet is absent, or took over {TIMEOUT_S} s"
        if (excess := compute_excess(problem, x, y, *result[1:])) <= MAX_RELATIVE_EXCESS:
            return result[0], "glmnet"
    return result[0], f"glmnet, with J still {excess:.0e} above its optimum"


def compare_search(report, kind, row_count, input_count):
    x, y, lambdas = generate_sparse_problem(kind, row_count, input_count)
    data = build_training_data(kind, x, y)
    problem = build_lasso(kind, data)

    def fit_lasso(tolerance):
        alphas = np.divide(lambdas, row_count)
        return LassoCV(alphas=alphas, cv=5, precompute=True, tol=tolerance).fit(x, y)

    def check_lasso(model):
        theta = np.append(model.intercept_, model.coef_)
        return compute_excess(problem, x, y, model.alpha_ * row_count, theta)

    # On tall linear problems cv.glmnet is several times slower than LassoCV.
    if kind == "linear":
        fastest = time_fastest_peer({"LassoCV": fit_lasso}, check_lasso)
    else:
        fastest = time_glmnet(kind, problem, x, y, lambdas, True)
    label = f"{kind} lasso search, {row_count:,} × {input_count}, 100 λ × 5 folds"
    report_row(report, label, partial(search_regfit, kind, data, 1, lambdas, 1.0), *fastest)


def run(report):
    report.print_section("Lasso and wide data, from raw columns to θ", *COLUMNS)
    for search in SEARCHES:
        compare_search(report, *search)

    x, y, _ = generate_sparse_problem("linear", 300, 4_000)
    lambdas = np.logspace(6, 0, 25).tolist()
    peer_s = measure_interleaved({"peer": lambda: RidgeCV(lambdas).fit(x, y)}, budget_s=1)["peer"]
    ours = partial(search_regfit, "linear", build_training_data("linear", x, y), 1, lambdas)
    report_row(report, "ridge search, 300 × 4,000, 25 λ", ours, peer_s, "RidgeCV")

    x, y, lambdas = generate_sparse_problem("linear", 1_000, 10_000, 1e-2)
    data = build_training_data("linear", x, y)
    fastest = time_glmnet("linear", build_lasso("linear", data), x, y, lambdas, False)
    label = "lasso path, 1,000 × 10,000, 100 λ"
    report_row(report, label, partial(trace_path, data, lambdas), *fastest)
