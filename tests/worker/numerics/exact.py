"""An independent reference: the textbook formulas on raw terms, in 200-digit arithmetic."""

from itertools import product

import mpmath
import numpy as np

mp = mpmath.mp.clone()
mp.dps = 200


def expand_terms(x, degree):
    x = np.asarray(x, float).reshape(len(x), -1)
    powers = [p for p in product(range(degree + 1), repeat=x.shape[1]) if sum(p) <= degree]
    powers.sort(key=lambda p: (sum(p), [-each for each in p]))
    return np.array(
        [
            [mp.fprod(mp.mpf(v) ** k for v, k in zip(row, p, strict=True)) for p in powers]
            for row in x
        ]
    )


def _solve(matrix, vector):
    scale = np.array([1 / mp.sqrt(each) for each in matrix.diagonal()])
    solved = mp.lu_solve(
        mp.matrix((matrix * np.outer(scale, scale)).tolist()), (vector * scale).tolist()
    )
    return np.array(list(solved)) * scale


def _build_penalty(count, lambda_):
    return np.array([mp.mpf(0)] + [mp.mpf(lambda_)] * (count - 1))


def solve_ridge(x, y, degree, lambda_):
    """θ, the fitted values and J."""
    phi, y = expand_terms(x, degree), np.array([mp.mpf(float(each)) for each in y])
    penalty = _build_penalty(phi.shape[1], lambda_)
    theta = _solve(phi.T @ phi + np.diag(penalty), phi.T @ y)
    errors = phi @ theta - y
    cost = (errors @ errors + penalty @ theta**2) / (2 * len(y))
    return theta.astype(float), (phi @ theta).astype(float), float(cost)


def solve_logistic(x, y, degree, lambda_):
    """θ and J, by damped Newton steps from zero."""
    phi = expand_terms(x, degree) * np.where(y, 1, -1)[:, None]
    penalty = _build_penalty(phi.shape[1], lambda_)

    def compute_cost(theta):
        return mp.fsum(mp.log1p(mp.exp(-m)) for m in phi @ theta) + penalty @ theta**2 / 2

    theta = penalty * 0
    for _ in range(2000):
        wrong = np.array([1 / (1 + mp.exp(m)) for m in phi @ theta])
        gradient = penalty * theta - phi.T @ wrong
        step = _solve((phi.T * (wrong * (1 - wrong))) @ phi + np.diag(penalty), gradient)
        if gradient @ step < mp.mpf("1e-90"):
            return theta.astype(float), float(compute_cost(theta) / len(y))
        current = compute_cost(theta)
        while compute_cost(theta - step) > current:
            step = step / 2
        theta = theta - step
    raise AssertionError("the reference did not converge")
