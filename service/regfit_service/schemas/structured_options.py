"""Fields for the options that hold pairs or a mapping: JSON, or text from a flag or a query."""

from collections.abc import Callable
from typing import Any, NamedTuple, get_args

import orjson
from marshmallow import ValidationError, fields, validate

from regfit_core.model.schema import Number
from regfit_core.specs.fit import Direction

_MAX_ENTRIES = 1_000
_NAME = {"type": "string"}


class Structure(NamedTuple):
    """`build` takes the entries of the text form, each split at its last colons."""

    field: fields.Field[Any]
    schemas: list[dict[str, Any]]
    build: Callable[[list[list[str]]], Any]
    example: str
    colon_count: int = 1


STRUCTURES = {
    "pairs": Structure(
        fields.List(fields.List(fields.String(), validate=validate.Length(equal=2))),
        [
            {
                "type": "array",
                "items": {"type": "array", "items": _NAME, "minItems": 2, "maxItems": 2},
            }
        ],
        list,
        '[["bmi", "smoker"]], "bmi:smoker" or "auto"',
    ),
    "directions": Structure(
        fields.Dict(fields.String(), fields.String(validate=validate.OneOf(get_args(Direction)))),
        [{"type": "object", "additionalProperties": _NAME | {"enum": get_args(Direction)}}],
        dict,
        '{"age": "increasing", "price": "decreasing"} or "age:increasing"',
    ),
    "ranges": Structure(
        fields.Dict(
            fields.String(), fields.List(Number(allow_none=True), validate=validate.Length(equal=2))
        ),
        [
            {
                "type": "object",
                "additionalProperties": {"type": "array", "items": {"type": ["number", "null"]}},
            }
        ],
        lambda entries: {
            term: [float(a) if a else None, float(b) if b else None] for term, a, b in entries
        },
        '{"age": [0, null]} or "age:0:"',
        colon_count=2,
    ),
}


class StructuredField(fields.Field[Any]):
    def __init__(self, structure: str) -> None:
        self._structure, self._takes_auto = STRUCTURES[structure], structure == "pairs"
        super().__init__(metadata={"anyOf": [*self._structure.schemas, _NAME]})

    def _deserialize(self, value: Any, *_: Any, **__: Any) -> Any:
        field, _schemas, build, example, colon_count = self._structure
        if value == "auto" and self._takes_auto:
            return value
        try:
            if isinstance(value, str) and value.startswith(("[", "{")):
                value = orjson.loads(value)
            elif isinstance(value, str):
                value = build([entry.rsplit(":", colon_count) for entry in value.split(",")])
            if isinstance(value, list | dict) and len(value) > _MAX_ENTRIES:
                raise OverflowError
            return field.deserialize(value)
        except OverflowError:
            raise ValidationError(f"Must have at most {_MAX_ENTRIES:,} entries.") from None
        except ValueError, ValidationError:
            raise ValidationError(f"Must have the form {example}.") from None
