import pytest

from regfit_core.specs.cost import MAX_SHORT_JOB_S, estimate_fit_seconds
from regfit_core.specs.fit import FitSpec


@pytest.mark.parametrize(
    ("kind", "options", "shape", "is_short"),
    [
        ("linear", {}, (3, 1, 0, 0), True),
        ("linear", {"degree": 3, "solver": "gradient_descent"}, (12, 1, 0, 0), True),
        ("logistic", {"degree": 6}, (117, 2, 0, 2), True),
        ("logistic", {"degree": "auto"}, (150, 4, 0, 2), True),
        ("linear", {"lambda_": 1.0}, (200_000, 10, 0, 0), True),
        ("linear", {"lambda_": 1.0}, (10_000_000, 10, 0, 0), False),
        ("linear", {"lambda_": 1.0, "degree": 11}, (200, 5, 0, 0), False),
        ("linear", {"lambda_": 1.0}, (20_000, 1, 3_000, 0), False),
        ("linear", {"degree": "auto"}, (100, 20_000, 0, 0), False),
        ("logistic", {}, (100_000, 10, 0, 2), False),
        ("logistic", {}, (2_000, 10, 0, 50), False),
    ],
)
def test_a_fit_is_short_or_long_by_its_size_and_its_search(kind, options, shape, is_short):
    seconds = estimate_fit_seconds(FitSpec(kind, "y", **options), *shape)
    assert (seconds <= MAX_SHORT_JOB_S) == is_short
