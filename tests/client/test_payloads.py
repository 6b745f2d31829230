"""Every form of data gives the same model, whether it is sent as JSON or as Arrow."""

import datetime as dt
import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

from regfit import RegfitWarning
from regfit.data import payloads
from regfit.errors import InvalidInput
from regfit_core.samples import SAMPLES_DIRECTORY

pytestmark = pytest.mark.filterwarnings("ignore::regfit.RegfitWarning")

ROWS = [[0, 0], [1, 0], [0, 1], [2, 3], [5, 1]]
Y = [1 + 2 * a + 10 * b for a, b in ROWS]
NAMED = {"a": [a for a, _ in ROWS], "b": [b for _, b in ROWS]}
EXACT = {"kind": "linear", "lambda_": 0}
GENERATOR = np.random.default_rng(0)
POINTS = GENERATOR.normal(size=(60, 2))
CLASS_CODES = (POINTS.sum(axis=1) + GENERATOR.normal(size=60) > 0).astype(int)


@pytest.fixture
def in_both_encodings(monkeypatch):
    def run(call):
        results = []
        for max_cells in (10**9, 0):
            monkeypatch.setattr(payloads, "MAX_INLINE_CELLS", max_cells)
            results.append(call())
        return results

    return run


@pytest.mark.parametrize(
    ("x", "y", "inputs"),
    [
        (ROWS, Y, ["x1", "x2"]),
        (tuple(map(tuple, ROWS)), tuple(Y), ["x1", "x2"]),
        (np.array(ROWS, np.float32, order="F"), np.array(Y, ">f8")[:, None], ["x1", "x2"]),
        (list(np.array(ROWS, np.uint8)), list(np.array(Y)), ["x1", "x2"]),
        (pd.DataFrame(ROWS), pd.Series(Y), ["x1", "x2"]),
        (pd.DataFrame(NAMED, index=[9, 7, 5, 3, 1]), pd.Series(Y, dtype="Int64"), ["a", "b"]),
        (pl.DataFrame(NAMED), pl.Series(Y), ["a", "b"]),
        (pl.LazyFrame(NAMED), Y, ["a", "b"]),
        (NAMED, Y, ["a", "b"]),
        ([{"a": a, "b": b} for a, b in ROWS], Y, ["a", "b"]),
    ],
)
def test_every_form_of_data_fits_and_scores_alike(client, x, y, inputs):
    model = client.fit(x, y, **EXACT)

    assert model.inputs == inputs
    assert model.theta == pytest.approx([1, 2, 10])
    assert model.predict(x) == pytest.approx(Y)
    assert model.evaluate(x, y)["metrics"]["r2"] == pytest.approx(1)


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv, lambda path: path.open("rb")])
def test_a_frame_gives_the_same_model_as_its_file(client, read):
    path = SAMPLES_DIRECTORY / "houses.csv"
    from_file = client.fit(path, target="price", **EXACT)

    with pytest.warns(RegfitWarning, match="id.* is left out"):
        model = client.fit(read(path), target="price", **EXACT)

    assert (model.target, model.terms) == ("price", from_file.terms)
    assert model.theta.tolist() == from_file.theta.tolist()
    assert model.predict(read(path)).tolist() == from_file.predict(str(path)).tolist()


@pytest.mark.parametrize(("first", "inputs"), [(range(5), ["b"]), (NAMED["a"], ["x1", "b"])])
def test_a_column_with_no_name_is_treated_as_in_a_file(client, first, inputs):
    frame = pl.DataFrame({"": first, "b": NAMED["b"], "y": Y})
    from_file = client.fit(io.BytesIO(frame.write_csv().encode()), target="y", **EXACT)

    model = client.fit(frame, target="y", **EXACT)

    assert model.inputs == from_file.inputs == inputs
    assert model.predict(frame).tolist() == from_file.predict(frame).tolist()


@pytest.mark.parametrize(
    "labels", [(0, 1), (-1.5, 2.5), (False, True), ("1", "2"), ("NA", "EU"), (7, 2**40)]
)
def test_labels_round_trip_in_json_and_arrow(client, in_both_encodings, labels):
    y = [labels[side] for side in CLASS_CODES]

    inline, binary = in_both_encodings(lambda: client.fit(POINTS, y, kind="logistic", lambda_=1))
    small, large = in_both_encodings(lambda: inline.predict(POINTS))

    assert inline.theta.tolist() == binary.theta.tolist()
    assert repr(inline.classes) == repr(binary.classes) == repr(sorted(labels))
    assert (small.dtype, repr(small.tolist())) == (large.dtype, repr(large.tolist()))
    assert set(map(repr, small.tolist())) == set(map(repr, labels))


def test_missing_cells_sentinels_and_weights_fit_alike_in_json_and_arrow(client, in_both_encodings):
    x = np.column_stack([np.arange(60), POINTS, np.full(60, np.nan)]).astype(np.float32)
    x[:3, 1:3] = -200
    x[5, 1] = x[7] = np.nan
    y = POINTS[:, 0].copy()
    y[7] = np.nan

    inline, binary = in_both_encodings(lambda: client.fit(x, y, weights=1 + CLASS_CODES, **EXACT))

    assert inline.inputs == ["x1", "x2", "x3"], "a sequential column of an array is not an id"
    assert inline.document["rows"] == 59
    for model in (inline, binary):
        del model.document["id"], model.document["created_at"]
    assert inline.document == binary.document


def test_scores_are_equal_in_json_and_arrow(client, in_both_encodings):
    three = np.array(["c", "a", "b"])[CLASS_CODES + (POINTS[:, 0] > 0.5)]
    frame = pd.DataFrame(POINTS, columns=["u", "v"])
    models = [
        (client.fit(frame, three, kind="logistic", lambda_=1, missing="drop"), {}),
        (
            client.fit(frame, CLASS_CODES, kind="logistic", lambda_=1, missing="drop"),
            {"threshold": 0.2},
        ),
        (client.fit(frame, CLASS_CODES, missing="drop", **EXACT), {"interval": 0.9}),
    ]
    new = np.array([[0.5, 0.1], [np.nan, np.nan], [-1, 0]])

    for model, options in models:
        by_model = in_both_encodings(lambda m=model, o=options: m.scores(new, **o))
        by_ref = in_both_encodings(lambda m=model, o=options: client.predict(m.id, new, **o))
        first, *others = [*by_model, *by_ref]
        assert pd.isna(first.predictions).tolist() == [False, True, False]
        for other in others:
            assert repr(other) == repr(first)


def test_dates_and_categories_keep_their_types(client, in_both_encodings):
    days = [dt.date(2024, 1, day) for day in range(1, 9)]
    frame = pd.DataFrame(
        {
            "day": pd.to_datetime(days),
            "shop": pd.Categorical(list("abababab")),
            "sale": [True, True, False, False] * 2,
        }
    )
    y = pd.Series(np.arange(8.0) + 100 * (frame["shop"] == "b") + 7 * frame["sale"], name="units")

    model = client.fit(frame, y, **EXACT)

    types = [column["type"] for column in model.document["inputs"]]
    assert (model.target, types) == ("units", ["date", "category", "category"])
    row = {"sale": True, "shop": "b", "day": dt.date(2024, 1, 11), "unused": object()}
    for predictions in in_both_encodings(lambda: [*model.predict(row), *model.predict(frame)]):
        assert predictions == pytest.approx([117, *y], abs=1e-6)


def test_a_masked_cell_is_missing(client):
    model = client.fit(ROWS, Y, **EXACT)
    masked = np.ma.array([[1e6, 1]], mask=[[True, False]])

    with pytest.warns(RegfitWarning, match="x1"):
        assert model.predict(masked) == pytest.approx([1 + 2 * np.mean(NAMED["a"]) + 10])


@pytest.mark.parametrize(
    ("x", "y", "code"),
    [
        ([[1, 2], [3]], [1, 2], "ragged_rows"),
        ([1, 2, 3], [1, 2], "length_mismatch"),
        ([1, np.inf, 3], [1, 2, 3], "not_finite"),
        (np.zeros((2, 2, 2)), [1, 2], "invalid_data"),
        (np.zeros((0, 2)), [], "invalid_data"),
        ([1, 2], np.zeros((2, 2)), "invalid_data"),
        ([1, 2], None, "invalid_data"),
        (np.array([1j, 2j]), [1, 2], "wrong_type"),
        (pd.DataFrame(ROWS, columns=["a", "a"]), Y, "duplicate_column"),
        (pd.DataFrame(NAMED), pd.DataFrame(NAMED)["b"], "target_among_inputs"),
    ],
)
def test_invalid_data_raises_its_error_code(client, x, y, code):
    with pytest.raises(InvalidInput) as error:
        client.fit(x, y, **EXACT)
    assert error.value.code == code


@pytest.mark.parametrize(
    ("x", "code"),
    [
        ([[1, 2, 3]], "wrong_width"),
        ({"a": [1]}, "missing_column"),
        ([{"a": 1, "b": 2}, {"a": 1}], "missing_column"),
    ],
)
def test_rows_that_do_not_match_the_model_are_rejected(client, x, code):
    model = client.fit(NAMED, Y, **EXACT)
    with pytest.raises(InvalidInput) as error:
        model.predict(x)
    assert error.value.code == code
