from dataclasses import replace

import pytest

from regfit_core.model.model import Model
from regfit_core.model.schema import ModelSchema
from tests.support.fitting import fit_model

X = {"area": [1, 2, 3, 4, 5, 6], "town": list("ababaa")}


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("linear", {"lambda_": 0, "weights": [1, 2, 1, 2, 1, 2]}),
        ("logistic", {"class_weight": "balanced"}),
    ],
)
def test_the_fields_reproduce_the_document(kind, options):
    document = fit_model(kind, X, [0, 1, 1, 0, 0, 1], **options).document
    assert ModelSchema().validate(document) == {}
    # A copy builds its document from the fields.
    assert replace(Model.from_document(document)).document == document


def test_a_stored_document_keeps_its_unknown_fields():
    document = fit_model("linear", X, [0, 1, 1, 0, 0, 1]).document | {"future": 1}
    model = Model.from_document(document).replace_identity(name="prices")
    assert (model.name, model.document) == ("prices", document | {"name": "prices"})
