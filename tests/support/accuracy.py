"""Problems on which `"lambda": "auto"` is compared with scikit-learn's own search."""

import warnings
from collections import defaultdict

import numpy as np
from scipy.special import expit
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from tests.support.fitting import fit_model, score_rows


def generate_problems(kind, seed):
    """Each is a name, x, y, the number of training rows, and the degree."""
    generator = np.random.default_rng(seed)
    z = generator.uniform(-1.7, 1.7, (2_400, 2 + seed % 2))
    cubic = z[:, 0] ** 3 - 2 * z[:, 0] + z[:, 0] * z[:, -1]
    if kind == "linear":
        y = cubic + generator.normal(0, 0.7, len(z))
        x = generator.normal(size=(2_100, 1))
        yield "sine", x, np.sin(2 * x[:, 0]) + generator.normal(0, 0.3, len(x)), 100, 6
        yield "Friedman 1", *datasets.make_friedman1(2_200, noise=1, random_state=seed), 200, 2
        real = [("diabetes", datasets.load_diabetes, 1), ("diabetes", datasets.load_diabetes, 2)]
    else:
        y = (generator.random(len(z)) < expit(2 * cubic)).astype(int)
        yield "moons", *datasets.make_moons(2_200, noise=0.3, random_state=seed), 200, 5
        real = [("breast cancer", datasets.load_breast_cancer, 1), ("wine", datasets.load_wine, 1)]
    for row_count in (40, 120, 400):
        yield "cubic", z * 30 + 500, y, row_count, 4
    for name, load, degree in real:
        x, y = load(return_X_y=True)
        order = generator.permutation(len(y))
        yield name, x[order], y[order], len(y) * 2 // 3, degree


def compute_loss_ratios(kind, seed_count):
    """For each problem, regfit's loss on new rows over scikit-learn's, once for each seed."""
    ratios = defaultdict(list)
    for seed in range(seed_count):
        for name, x, y, row_count, degree in generate_problems(kind, seed):
            scores = score_rows(
                fit_model(kind, x[:row_count], y[:row_count], degree=degree), x[row_count:]
            )
            search = RidgeCV() if kind == "linear" else LogisticRegressionCV(scoring="neg_log_loss")
            terms = PolynomialFeatures(degree, include_bias=False)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                reference = make_pipeline(StandardScaler(), terms, search).fit(
                    x[:row_count], y[:row_count]
                )
            if kind == "linear":
                loss, predictions = (
                    mean_squared_error,
                    (scores.predictions, reference.predict(x[row_count:])),
                )
            else:
                loss, predictions = (
                    log_loss,
                    (scores.probabilities, reference.predict_proba(x[row_count:])),
                )
            label = f"{name}, {row_count} rows, degree {degree}"
            ratios[label].append(
                loss(y[row_count:], predictions[0]) / loss(y[row_count:], predictions[1])
            )
    return ratios
