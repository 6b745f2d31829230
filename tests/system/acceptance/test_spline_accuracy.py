"""Spline models on public tables, through HTTP. `make bench` runs the larger tables too."""

import io

import pytest

from regfit import Client
from tests.support.suite import SUITE, measure_held_out_loss, split_table

pytestmark = pytest.mark.filterwarnings("ignore::regfit.RegfitWarning")


@pytest.mark.parametrize("name", ["telco", "phoneme", "credit", "concrete", "medical", "abalone"])
def test_auto_is_close_to_ebm_and_no_worse_than_the_default(stack, reference, name):
    kind, target, _, ebm_loss = SUITE[name]
    training, test = split_table(reference, name)
    with Client(stack.url) as client:
        default_loss, loss = (
            measure_held_out_loss(
                client.fit(io.BytesIO(training), kind=kind, target=target, basis=basis), test
            )
            for basis in (None, "auto")
        )
    assert loss <= min(1.1 * ebm_loss, 1.02 * default_loss)


def test_a_searched_degree_holds_up_on_later_rows(stack, reference):
    header, *rows = (reference / "tables" / "AirQualityUCI.csv").read_bytes().splitlines(True)
    earlier, later = (b"".join([header, *part]) for part in (rows[:7_000], rows[7_000:9_357]))
    options = {"kind": "linear", "target": "CO(GT)", "missing_values": [-200]}
    with Client(stack.url) as client:
        searched, line = (client.fit(io.BytesIO(earlier), degree=d, **options) for d in ("auto", 1))
        loss = measure_held_out_loss(searched, later)
        assert loss <= 1.1 * measure_held_out_loss(line, later)
    assert searched.document["validation"] == {"method": "time", "folds": 5, "column": "Date"}
    assert 0.5 < searched.metrics["cv"]["rmse"] / loss < 2
