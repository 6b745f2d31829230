"""From raw columns to θ, beside every solver of scikit-learn and glum, expansion included."""

import time
from functools import partial

import glum._solvers
import numpy as np
import scipy.optimize
from glum import GeneralizedLinearRegressor
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, Ridge, RidgeCV
from sklearn.preprocessing import PolynomialFeatures
from threadpoolctl import ThreadpoolController

from benchmarks.harness import format_duration, format_ratio, measure_interleaved
from benchmarks.samples import generate_arrays
from regfit_core.preparation.training_data import TrainingData
from regfit_core.specs.fit import FitSpec
from regfit_core.tables.table import Column, ColumnFormat
from regfit_worker.fitting.preprocessing import PreparedData
from regfit_worker.numerics.objective.objective import Objective
from regfit_worker.numerics.proximal.solver import select_solver
from regfit_worker.numerics.solvers.base import SolverOptions
from regfit_worker.selection.cross_validation import CrossValidation
from regfit_worker.selection.splitters import ShuffledSplitter

# Rows, inputs, degree, and the correlation of neighbouring inputs.
SHAPES = [
    (117, 2, 6, 0),
    (10_000, 2, 6, 0),
    (1_000_000, 2, 6, 0),
    (200_000, 10, 2, 0),
    (200_000, 100, 1, 0),
    (200_000, 100, 1, 0.9),
    (5_000, 1_000, 1, 0),
]
LAMBDA = 1.0
MAX_RELATIVE_EXCESS = 1e-6
TOLERANCES = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-8)
THREADS = ThreadpoolController()


def minimize_lbfgs(*arguments, iprint=None, **options):
    """glum 3.4.1 passes `iprint`, a logging option that SciPy has removed."""
    return scipy.optimize.fmin_l_bfgs_b(*arguments, **options)


glum._solvers.fmin_l_bfgs_b = minimize_lbfgs


def build_training_data(kind, x, y):
    """The columns as a worker reads them from the store."""
    inputs = [Column(ColumnFormat(f"x{i}", "number"), item.copy()) for i, item in enumerate(x.T)]
    if kind != "logistic":
        return TrainingData(tuple(inputs), Column(ColumnFormat("y", "number"), y))
    labels = Column(ColumnFormat("y", "category"), y.astype(np.int32), (0, 1))
    return TrainingData(tuple(inputs), labels)


def fit_regfit(kind, data, degree):
    problem = PreparedData(FitSpec(kind, "y", lambda_=LAMBDA), data).build_problem(degree)
    objective = Objective.from_lambda(problem, LAMBDA)
    return select_solver(problem).solve(objective, SolverOptions()).theta[0]


def search_regfit(kind, data, degree, lambdas, l1_ratio=0.0):
    prepared = PreparedData(FitSpec(kind, "y", standardize=False), data)
    problem = prepared.build_problem(degree, l1_ratio)
    split = ShuffledSplitter(5, 0, len(prepared.classes)).split(prepared.columns.target)
    solver = select_solver(problem)
    losses = CrossValidation(problem, solver, split, lambda: None).compute_losses(lambdas)
    objective = Objective.from_lambda(problem, lambdas[np.argmin(losses)])
    return solver.solve(objective, SolverOptions()).theta[0]


def limit_blas_threads(name):
    """One, as in the worker, where regfit's own threads use the cores. Peers keep them all."""
    return THREADS.limit(limits=1 if name == "regfit" else None, user_api="blas")


def expand_terms(x, degree):
    return PolynomialFeatures(degree, include_bias=False).fit_transform(x) if degree > 1 else x


def fit_peer(make, x, y, degree):
    model = make().fit(expand_terms(x, degree), y)
    return np.append(model.intercept_, model.coef_)


def list_peer_solvers(kind, rows):
    """For each solver, a function from a tolerance to an estimator."""
    if kind == "linear":
        names = ("cholesky", "svd", "lsqr", "sparse_cg", "sag", "saga")
        solvers = {name: partial(Ridge, LAMBDA, solver=name) for name in names}
    else:
        names = ("lbfgs", "newton-cholesky", "newton-cg", "newton-cd", "newton-cd-gram")
        names += ("sag", "saga")
        make = partial(LogisticRegression, alpha=LAMBDA, max_iter=10_000)
        solvers = {name: partial(make, solver=name) for name in names}
    family = "normal" if kind == "linear" else "binomial"
    make_glum = partial(GeneralizedLinearRegressor, family=family, alpha=LAMBDA / rows, l1_ratio=0)
    return solvers | {
        f"glum {name}": lambda tol, name=name: make_glum(solver=name, gradient_tol=tol)
        for name in ("irls-ls", "lbfgs")
    }


def tune_peers(kind, x, y, degree, theta):
    """Each peer at the loosest tolerance that gets close enough to the optimal J."""
    terms = expand_terms(x, degree)

    def compute_cost(theta):
        scores = terms @ theta[1:] + theta[0]
        losses = (scores - y) ** 2 / 2 if kind == "linear" else np.logaddexp(0, scores) - y * scores
        return losses.sum() + LAMBDA / 2 * theta[1:] @ theta[1:]

    solvers, best, optimum = {}, np.inf, compute_cost(theta)
    for name, make in list_peer_solvers(kind, len(y)).items():
        for tolerance in TOLERANCES:
            function = partial(fit_peer, partial(make, tol=tolerance), x, y, degree)
            start = time.perf_counter()
            excess = compute_cost(function()) / optimum - 1
            elapsed_s = time.perf_counter() - start
            assert excess > -1e-9, f"{name} found a lower J than regfit"
            if excess <= MAX_RELATIVE_EXCESS:
                solvers[name], best = (function, elapsed_s), min(best, elapsed_s)
            # A tighter tolerance can only be slower.
            if excess <= MAX_RELATIVE_EXCESS or elapsed_s > 3 * best + 0.05:
                break
    return {
        name: function
        for name, (function, elapsed_s) in solvers.items()
        if elapsed_s <= 3 * best + 0.05
    }


def report_comparison(report, label, ours, peer_functions, pause_s):
    functions = {"regfit": ours, **peer_functions}
    medians = measure_interleaved(
        functions, min_rounds=7, pause_s=pause_s, context=limit_blas_threads
    )
    regfit_s = medians.pop("regfit")
    fastest = min(medians, key=medians.get)
    report.print_row(
        label,
        format_duration(regfit_s),
        f"{format_duration(medians[fastest])} ({fastest})",
        format_ratio(medians[fastest] / regfit_s),
    )


def run(report):
    report.print_section("Raw columns to θ", "fit", "regfit", "fastest peer", "times faster")
    for rows, inputs, degree, correlation in SHAPES:
        for kind in ("linear", "logistic"):
            x, y = generate_arrays(kind, rows, inputs, correlation)
            ours = partial(fit_regfit, kind, build_training_data(kind, x, y), degree)
            label = f"{kind}, {rows:,} × {inputs:,}, degree {degree}"
            label += ", correlated" if correlation else ""
            peer_functions = tune_peers(kind, x, y, degree, ours())
            report_comparison(
                report, label, ours, peer_functions, pause_s=0.15 * (x.size > 100_000)
            )

    for kind, count in (("linear", 50), ("logistic", 20)):
        x, y = generate_arrays(kind, 100_000, 2)
        lambdas = np.logspace(4, -4, count)
        if kind == "linear":
            searches = {
                f"RidgeCV, {mode}": partial(RidgeCV, lambdas, gcv_mode=mode)
                for mode in ("auto", "svd")
            }
        else:
            search = partial(LogisticRegressionCV, alphas=lambdas, cv=5, scoring="neg_log_loss")
            searches = {
                f"LogisticRegressionCV, {name}": partial(search, solver=name, max_iter=10_000)
                for name in ("lbfgs", "newton-cholesky")
            }
        ours = partial(search_regfit, kind, build_training_data(kind, x, y), 6, lambdas.tolist())
        peer_functions = {name: partial(fit_peer, make, x, y, 6) for name, make in searches.items()}
        report_comparison(
            report, f"{kind} search, 100,000 × 2, degree 6, {count} λ", ours, peer_functions, 0.15
        )

    sizes = (100_000, 1_000_000, 10_000_000)
    report.print_section(
        "Ten times the rows (2 inputs, degree 6)", "fit", *(f"{n:,}" for n in sizes)
    )
    for kind in ("linear", "logistic"):
        fits = {
            n: partial(fit_regfit, kind, build_training_data(kind, *generate_arrays(kind, n, 2)), 6)
            for n in sizes
        }
        with limit_blas_threads("regfit"):
            medians = measure_interleaved(fits, min_rounds=7)
        growth = [
            f"{format_duration(medians[n])} ({format_ratio(medians[n] / medians[n // 10])})"
            for n in sizes[1:]
        ]
        report.print_row(kind, format_duration(medians[sizes[0]]), *growth)
