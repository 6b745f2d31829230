import pytest

from regfit_core.specs.fit import FitSpec
from regfit_core.specs.options import list_options
from regfit_core.tables.message_format import suggest_name

FIELDS = [option.key for option in list_options(FitSpec)]


@pytest.mark.parametrize("name", ["priority", "alpha", "epochs", "penalty", "family"])
def test_an_unrelated_name_gets_no_suggestion(name):
    assert suggest_name(name, FIELDS, "fields").startswith("The fields are")


@pytest.mark.parametrize(
    ("name", "expected"),
    [("lamda", "lambda"), ("max_iter", "max_iterations"), ("sample_weights", "weights")],
)
def test_a_misspelled_or_partial_name_gets_a_suggestion(name, expected):
    assert suggest_name(name, FIELDS) == f'Did you mean "{expected}"?'
