import numpy as np
import pytest
from numpy.testing import assert_allclose

from regfit_worker.fitting.preprocessing import PreparedData
from regfit_worker.numerics.objective.derivatives import compute_hessian_root, sum_derivatives
from regfit_worker.numerics.objective.objective import Objective
from tests.support.fitting import fit_document, prepare_fit

TARGETS = {"linear": 0, "two classes": 2, "six classes": 6}


def generate_sample(classes, levels):
    generator = np.random.default_rng(0)
    x = {"a": generator.uniform(1, 3, 90), "b": generator.uniform(-1, 1, 90)}
    if levels:
        for name in "cd":
            x[name] = generator.choice([None, *map("level {}".format, range(levels))], 90)
    y = generator.integers(classes, size=90) if classes else generator.normal(size=90)
    return "logistic" if classes else "linear", x, y


@pytest.mark.parametrize("levels", [0, 3, 30])
@pytest.mark.parametrize("target", TARGETS)
def test_derivatives_match_finite_differences(target, levels):
    spec, data = prepare_fit(
        *generate_sample(TARGETS[target], levels), np.linspace(1, 2, 90), lambda_=0.3
    )
    problem = PreparedData(spec, data).build_problem(4)
    objective = Objective.from_lambda(problem, 0.3)
    gamma, direction = np.random.default_rng(1).normal(0, 0.1, (2, *objective.shape))
    point = objective.evaluate(gamma, with_hessian=True)
    forward, backward = (objective.evaluate(gamma + h * direction, False) for h in (1e-5, -1e-5))

    slope = (
        (objective.compute_cost(forward) - objective.compute_cost(backward))
        / 2e-5
        * objective.total_weight
    )
    assert np.vdot(objective.compute_gradient(point), direction) == pytest.approx(slope, rel=1e-7)
    gradient_change = (forward.gradient - backward.gradient) / 2e-5
    assert_allclose(
        point.hessian @ direction.ravel(), gradient_change.ravel(), rtol=1e-6, atol=1e-7
    )

    beta = objective.coordinates.compute_beta(gamma)
    root = compute_hessian_root(problem.design, problem.family, beta).reshape(-1, beta.size)
    hessian = sum_derivatives(problem.design, problem.family, beta, True).hessian.reshape(
        beta.size, -1
    )
    assert_allclose(root.T @ root, hessian, atol=1e-10)


@pytest.mark.parametrize("lambda_", [0, 1])
@pytest.mark.parametrize("target", TARGETS)
def test_gradient_descent_reaches_the_same_optimum(target, lambda_):
    options = {"degree": 2, "lambda_": lambda_}
    direct = fit_document(*generate_sample(TARGETS[target], 3), **options)
    iterative = fit_document(
        *generate_sample(TARGETS[target], 3), solver="gradient_descent", **options
    )
    assert iterative["converged"]
    assert iterative["iterations"] > direct["iterations"]
    assert iterative["j_history"][0] == pytest.approx(direct["j_history"][0])
    assert (np.diff(iterative["j_history"]) <= 0).all()
    assert iterative["cost"] == pytest.approx(direct["cost"], rel=1e-9)
    assert_allclose(iterative["theta"], direct["theta"], atol=2e-3)


def test_gradient_descent_converges_on_an_exact_fit():
    document = fit_document(
        "linear", [1, 2, 3], [2, 5, 10], degree=2, lambda_=0, solver="gradient_descent"
    )
    assert document["converged"]
    assert document["theta"] == pytest.approx([1, 0, 1], abs=1e-7)


def test_gradient_descent_that_runs_out_of_steps_is_not_called_converged():
    document = fit_document(
        *generate_sample(2, 0), degree=4, lambda_=0.1, solver="gradient_descent", max_iterations=5
    )
    assert (document["converged"], len(document["j_history"])) == (False, 6)
