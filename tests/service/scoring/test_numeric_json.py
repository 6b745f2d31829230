"""The numeric parser gives the general parser's table, or None."""

import json

import numpy as np
import orjson
import pytest

from regfit_core.preparation.scoring_input import read_scoring_json
from regfit_core.tables.table import ColumnFormat
from regfit_service.scoring.numeric_json import MIN_BODY_BYTES, parse_numeric_json

A, B = ColumnFormat("a", "number"), ColumnFormat("b", "number")
RANDOM = np.random.default_rng(0)
CELLS = [
    *(RANDOM.normal(size=500) * 10.0 ** RANDOM.integers(-300, 300, 500)).tolist(),
    *(0, -7, 2**53 + 1, 2**64 - 1, -(2**63), 5e-324),
]


def pad_body(text):
    return text.encode() + b" " * MIN_BODY_BYTES


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    ("x", "formats"),
    [
        ({"b": CELLS, "a": CELLS[::-1]}, (A, B)),
        (list(zip(CELLS, CELLS[::-1], strict=True)), (A, B)),
        ([[cell] for cell in CELLS], (A,)),
        (CELLS, (A,)),
    ],
    ids=["columns", "rows", "rows of one", "flat"],
)
def test_each_form_gives_the_same_bits_as_the_general_parser(x, formats, indent):
    data = json.dumps({"x": x}, indent=indent).encode()

    actual = parse_numeric_json(data, formats)

    expected = read_scoring_json(orjson.loads(data)["x"], formats)
    assert actual.row_count == expected.row_count
    assert [(each.name, each.values.tobytes()) for each in actual.columns] == [
        (each.name, each.values.tobytes()) for each in expected.columns
    ]


@pytest.mark.parametrize(
    "x",
    [
        *("[[1,2,3],[4]]", "[[1,2],[3,4],[5]]", "[1,2,3,4]", "[[1,2],3,4]", "[[[1,2]],[3,4]]"),
        *("[[1,2,3,4]]", "[[1],[2]]", "[[1,2],[]]", "[]", "[[]]", "7", '"text"', "[[1,2],]"),
        *("[[1,true]]", "[[1,null]]", '[[1,"2"]]', "[[1,1e999]]", f"[[1,{10**30}]]"),
        *('{"a":[1,2],"b":[3]}', '{"a":[[1],[2]],"b":[3,4]}', '{"a":[[1,2]],"b":3}'),
        *('{"a":[],"b":[]}', '{"a":[1]}', '{"a":[1],"b":[2],"c":[3]}', '{"a":[1],"b":[2],"a":[3]}'),
        *('[{"a":1,"b":2}]', '[[1,2]],"x":[[3,4]]', '[[1,2]],"y":1'),
    ],
)
def test_anything_else_is_declined(x):
    assert parse_numeric_json(pad_body('{"x":[[1,2]]}'), (A, B)).row_count == 1
    assert parse_numeric_json(pad_body(f'{{"x":{x}}}'), (A, B)) is None


@pytest.mark.parametrize("x", ["[[1],[]]", "[[],[1,2]]", "[[1],2]", "[[]]", "[]"])
def test_one_input_must_have_one_number_in_every_row(x):
    assert parse_numeric_json(pad_body(f'{{"x":{x}}}'), (A,)) is None
