import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.preprocessing import PolynomialFeatures

from regfit_core.basis.monomials import get_monomials


@pytest.mark.parametrize(("input_count", "degree"), [(1, 5), (2, 6), (4, 3), (7, 1)])
def test_terms_run_by_degree_then_by_falling_power_of_the_first_input(input_count, degree):
    point, names = np.arange(2.0, 2 + input_count), [f"x{i + 1}" for i in range(input_count)]
    reference = PolynomialFeatures(degree).fit(point[None])
    assert_allclose(
        get_monomials(input_count, degree).evaluate(point), reference.transform(point[None])[0]
    )
    expected = [name.replace(" ", "*") for name in reference.get_feature_names_out(names)]
    assert get_monomials(input_count, degree).format_names(names) == expected
