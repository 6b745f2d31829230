"""The requests and responses of predict and evaluate."""

from typing import Any

from marshmallow import Schema, fields, post_load, validate

from regfit_core.errors import InvalidInput
from regfit_core.model.schema import LabelField, WarningSchema
from regfit_service.schemas.base import BodySchema, QuerySchema, reject_unknown_keys
from regfit_service.schemas.options import READ_FIELDS, split_names

_CELL = {"type": ["number", "string", "boolean", "null"]}
CELLS = {"type": "array", "items": _CELL}
_RECORD = {"type": "object", "additionalProperties": _CELL}
# Generated clients cannot tell several array types apart, so the alternatives are the items.
X = {
    "description": "Rows, one flat input, named columns, or records.",
    "anyOf": [
        {"type": "array", "items": {"anyOf": [CELLS, _RECORD, _CELL]}},
        {"type": "object", "additionalProperties": CELLS},
    ],
}
WEIGHTS = {
    "description": "A column's name, or one weight for each inline row.",
    "anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "number"}}],
}
_NUMBERS = {"type": "array", "items": {"type": ["number", "null"]}}
_TARGET = {"description": "The target's column, if it is not named as in training."}
_WEIGHTS_COLUMN = {"description": "The weights' column, or `none`. By default, as in training."}


class TableFileOptions(QuerySchema):
    class Meta:
        include = READ_FIELDS


class PredictOptions(TableFileOptions):
    keep = fields.List(
        fields.String(),
        metadata={"description": "A column to copy to the output. Repeat it, or list them: a,b."},
    )
    threshold = fields.Float(
        validate=validate.Range(0, 1),
        metadata={"description": "The minimum probability for predicting the positive class."},
    )
    interval = fields.Float(
        validate=validate.Range(0, 1, min_inclusive=False, max_inclusive=False),
        metadata={"description": "The level of the prediction interval, such as 0.95."},
    )

    @post_load
    def split_kept_names(self, options: dict[str, Any], **_: Any) -> dict[str, Any]:
        return options | {"keep": tuple(dict.fromkeys(split_names(options.get("keep", []))))}


class PredictRequestSchema(Schema):
    x = fields.Raw(required=True, metadata=X)


def check_predict_fields(document: dict[str, Any]) -> None:
    """Enforces PredictRequestSchema, whose `load` would take as long as scoring a row."""
    if "x" not in document:
        raise InvalidInput(
            "invalid_field",
            "The field 'x' is missing. Send the rows inside it, as {\"x\": [[1, 2]]}. "
            f"This body has {list(document)[:5]!r:.200}.",
        )
    if len(document) > 1:
        for name in document.keys() & PredictOptions().fields:
            message = f"{name!r} is not a field. Put it in the URL, as ?{name}=…"
            raise InvalidInput("unknown_field", message)
        reject_unknown_keys(document, ["x"], "field")


class PredictionsSchema(Schema):
    model_id = fields.String(required=True)
    predictions = fields.List(LabelField(allow_none=True), required=True)
    probabilities = fields.Raw(metadata={"anyOf": [_NUMBERS, {"type": "array", "items": _NUMBERS}]})
    classes = fields.List(LabelField())
    positive = LabelField(allow_none=True)
    lower = fields.Raw(metadata=_NUMBERS)
    upper = fields.Raw(metadata=_NUMBERS)
    keep = fields.Dict(fields.String(), fields.Raw(metadata=CELLS))
    warnings = fields.List(fields.Nested(WarningSchema), required=True)


class EvaluateOptions(TableFileOptions):
    target = fields.String(metadata=_TARGET)
    weights = fields.String(metadata=_WEIGHTS_COLUMN)


class EvaluateRequestSchema(BodySchema):
    x = fields.Raw(metadata=X)
    y = fields.Raw(metadata=CELLS)
    dataset = fields.String()
    target = fields.String(metadata=_TARGET)
    weights = fields.Raw(metadata=WEIGHTS | _WEIGHTS_COLUMN)
