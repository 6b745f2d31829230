"""Models fitted once on the shared stack. Private stacks get them by import, with no worker."""

import secrets

import numpy as np
import pytest

from tests.service.http_helpers import API_KEY, SCORE_KEY, fit_model
from tests.support.stack import Stack


@pytest.fixture(scope="session")
def linear_model(stack):
    """y = a + 10·b, with slight noise, with prediction intervals."""
    rng = np.random.default_rng(0)
    a, b = rng.uniform(0, 3, (2, 40))
    y = a + 10 * b + rng.normal(0, 1e-3, 40)
    return fit_model(
        stack, kind="linear", x={"a": a.tolist(), "b": b.tolist()}, y=y.tolist(), lambda_=0
    )


@pytest.fixture(scope="session")
def binary_model(stack):
    """Two text labels, separated by a wide and flat ellipse."""
    x = np.random.default_rng(1).uniform(-1, 1, (300, 2))
    y = np.where(x[:, 0] ** 2 / 0.64 + x[:, 1] ** 2 / 0.16 < 1, "inside", "outside")
    return fit_model(stack, kind="logistic", x=x.tolist(), y=y.tolist(), degree=2, lambda_=0.01)


@pytest.fixture(scope="session")
def multiclass_model(stack):
    """Three whole-number classes, from a number and a category."""
    x = {"size": list(range(30)), "colour": ["red", "blue", "grün"] * 10}
    return fit_model(stack, kind="logistic", x=x, y=[7] * 10 + [8] * 10 + [9] * 10, lambda_=1)


@pytest.fixture(scope="session")
def model_export(stack, linear_model):
    return stack.http.get(f"/v1/models/{linear_model['id']}/export").content


@pytest.fixture(scope="session")
def authenticated_stack(tmp_path_factory):
    """Two API processes with keys and small limits. It has no worker, so jobs stay queued."""
    env = {
        "REGFIT_API_KEY": API_KEY,
        "REGFIT_SCORE_KEY": SCORE_KEY,
        "REGFIT_API_PROCESSES": "2",
        "REGFIT_MAX_JSON_BYTES": "100000",
        "REGFIT_MAX_UPLOAD_BYTES": "3000000",
    }
    with Stack(tmp_path_factory.mktemp("keyed"), env) as private_stack:
        private_stack.start_redis()
        private_stack.start_api()
        yield private_stack


@pytest.fixture
def name():
    return f"model-{secrets.token_hex(4)}"


@pytest.fixture
def isolated_stack(new_stack):
    stack = new_stack({"REGFIT_LOG_LEVEL": "warning"})
    stack.start_redis()
    stack.start_api()
    return stack
