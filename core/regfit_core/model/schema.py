"""The model document, field by field: for the OpenAPI description and for checking imports."""

import math
from collections.abc import Iterable
from typing import Any, get_args

from marshmallow import Schema, ValidationError, fields, validate

from regfit_core.basis.axes import Part
from regfit_core.families import get_family
from regfit_core.specs.fit import Direction, MissingPolicy, WeightType
from regfit_core.specs.kinds import KINDS, list_solvers
from regfit_core.tables.table import ColumnType

EXPORT_FORMAT = "regfit-model"
EXPORT_VERSION = 2

_LABEL = {"anyOf": [{"type": "string"}, {"type": "number"}, {"type": "boolean"}]}
_NUMBERS = {"type": "array", "items": {"type": "number"}}
_POSITIVE = validate.Range(min=0, min_inclusive=False)


def _is_number(value: object) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


class Number(fields.Float):
    """A JSON number: a numeric string is rejected."""

    def _deserialize(self, value: Any, *_: Any, **__: Any) -> float:
        if not _is_number(value):
            raise self.make_error("invalid")
        return float(value)


class LabelField(fields.Raw):
    def __init__(self, **options: Any) -> None:
        shapes = [*_LABEL["anyOf"], *([{"type": "null"}] if options.get("allow_none") else [])]
        super().__init__(metadata={"anyOf": shapes}, **options)

    def _deserialize(self, value: Any, *_: Any, **__: Any) -> Any:
        if not (isinstance(value, str | bool) or _is_number(value)):
            raise ValidationError("Not text, a number or a boolean.")
        return value


class Coefficients(fields.Raw):
    """A number per term; for three or more classes, one such list per class."""

    _MESSAGE = "Not a list of numbers, or a list of such lists."

    def __init__(self, **options: Any) -> None:
        shapes = [_NUMBERS, {"type": "array", "items": _NUMBERS}]
        super().__init__(metadata={"anyOf": shapes}, **options)

    def _deserialize(self, value: Any, *_: Any, **__: Any) -> Any:
        if not isinstance(value, list) or not value:
            raise ValidationError(self._MESSAGE)
        rows = value if isinstance(value[0], list) else [value]
        for row in rows:
            if (
                not isinstance(row, list)
                or len(row) != len(rows[0])
                or not all(map(_is_number, row))
            ):
                raise ValidationError(self._MESSAGE)
        return value


def _declare_choice(choices: Iterable[str]) -> fields.String:
    return fields.String(required=True, validate=validate.OneOf(list(choices)))


def _declare_count(minimum: int = 0) -> fields.Integer:
    return fields.Integer(required=True, strict=True, validate=validate.Range(min=minimum))


def _declare_flag() -> fields.Boolean:
    return fields.Boolean(required=True, truthy={True}, falsy={False})


class WarningSchema(Schema):
    code = fields.String(required=True)
    message = fields.String(required=True)


class ColumnFormatSchema(Schema):
    name = fields.String(required=True)
    type = _declare_choice(get_args(ColumnType))
    decimal = fields.String(validate=validate.OneOf([".", ","]))
    date_order = fields.String(validate=validate.OneOf(["dmy", "mdy", "ymd"]))
    missing_values = fields.List(LabelField())
    literal_labels = fields.List(fields.String())
    encoding = fields.String()
    quote = fields.String()
    century_start = fields.Integer(strict=True, validate=validate.Range(1, 9900))
    case_sensitive = fields.Boolean(truthy={True}, falsy={False})
    whole = fields.Boolean(truthy={True}, falsy={False})


class InputSchema(ColumnFormatSchema):
    """Numbers and dates (days since 1970) have a range and a mean; categories have levels."""

    min = Number()
    max = Number()
    mean = Number()
    levels = fields.List(LabelField(), validate=validate.Length(min=1))
    shares = fields.List(Number(validate=validate.Range(0, 1)))
    missing_term = fields.Boolean(truthy={True}, falsy={False})


class AxisSchema(Schema):
    """An axis without `knots` has its input's levels or, for the part "missing", false and true."""

    input = fields.String(required=True)
    part = fields.String(validate=validate.OneOf(get_args(Part)))
    knots = fields.List(Number(), validate=validate.Length(2, 1_000))


class SmoothSchema(Schema):
    """Its values follow the previous smooth's in `theta`, with the last axis varying fastest."""

    name = fields.String(required=True)
    axes = fields.List(fields.Nested(AxisSchema), required=True, validate=validate.Length(1, 2))
    lambda_ = Number(required=True, data_key="lambda", attribute="lambda")
    effective_degrees_of_freedom = Number(required=True)


class ValidationSchema(Schema):
    method = _declare_choice(["shuffled", "grouped", "time"])
    folds = _declare_count(1)
    column = fields.String(required=True, allow_none=True)


class ScaledSchema(Schema):
    """The same equation over z = (x − center) / scale, for the numeric inputs in order."""

    center = fields.List(Number(), required=True)
    scale = fields.List(Number(validate=_POSITIVE), required=True)
    theta = Coefficients(required=True)


_METRIC_FIELDS: dict[str, fields.Field[Any]] = {
    name: Number(allow_none=True) for kind in KINDS for name in get_family(kind).metric_names
}
_METRIC_FIELDS |= {"accuracy": Number(), "confusion_matrix": Coefficients()}


class MetricsSchema(Schema):
    """The metrics of the model's kind. Null if undefined."""

    class Meta:
        include = _METRIC_FIELDS


class MetricSetsSchema(Schema):
    train = fields.Nested(MetricsSchema, required=True)
    cv = fields.Nested(MetricsSchema, required=True, allow_none=True)
    baseline = fields.Nested(MetricsSchema, required=True)


class EvaluationSchema(Schema):
    model_id = fields.String(required=True)
    rows = _declare_count(1)
    weights = fields.String(required=True, allow_none=True)
    metrics = fields.Nested(MetricsSchema, required=True)
    baseline = fields.Nested(MetricsSchema, required=True)
    warnings = fields.List(fields.Nested(WarningSchema), required=True)


class PathPointSchema(Schema):
    degree = _declare_count(1)
    lambda_ = Number(required=True, data_key="lambda", attribute="lambda")
    l1_ratio = Number()
    cv_loss = Number(required=True, allow_none=True)
    norm_theta = Number(required=True, allow_none=True)


class ResidualSchema(Schema):
    standard_deviation = Number(required=True, validate=validate.Range(0, 1e154))
    degrees_of_freedom = Number(required=True, validate=_POSITIVE)


class ModelSchema(Schema):
    id = fields.String(required=True)
    name = fields.String(required=True, allow_none=True)
    version = fields.Integer(required=True, strict=True, allow_none=True)
    created_at = fields.String(required=True)
    kind = _declare_choice(KINDS)
    target = fields.String(required=True)
    target_format = fields.Nested(ColumnFormatSchema, required=True)
    inputs = fields.List(fields.Nested(InputSchema), required=True, validate=validate.Length(min=1))
    classes = fields.List(LabelField(), required=True, allow_none=True)
    positive = LabelField(required=True, allow_none=True)
    basis = fields.String(validate=validate.OneOf(["polynomial", "spline"]))
    interactions = fields.List(fields.List(fields.String(), validate=validate.Length(equal=2)))
    smooths = fields.List(fields.Nested(SmoothSchema))
    monotone = fields.Dict(
        fields.String(), fields.String(validate=validate.OneOf(get_args(Direction)))
    )
    degree = _declare_count(1)
    lambda_ = Number(
        required=True, data_key="lambda", attribute="lambda", validate=validate.Range(min=0)
    )
    l1_ratio = Number(validate=validate.Range(0, 1))
    bounds = fields.Dict(fields.String(), fields.List(Number(allow_none=True)))
    fit_intercept = fields.Boolean(truthy={True}, falsy={False})
    power = Number(validate=validate.Range(1, 2, min_inclusive=False, max_inclusive=False))
    exposure = fields.Nested(ColumnFormatSchema)
    offset = fields.Nested(ColumnFormatSchema)
    dispersion = Number()
    relativities = fields.Dict(fields.String(), Number())
    standardize = _declare_flag()
    missing = _declare_choice(get_args(MissingPolicy))
    weights = fields.Nested(ColumnFormatSchema)
    weight_type = fields.String(validate=validate.OneOf(get_args(WeightType)))
    class_weight = fields.String(validate=validate.OneOf(["balanced"]))
    solver = _declare_choice(sorted({*list_solvers(), "lbfgs", "active_set", "hessian_free"}))
    rows = _declare_count(1)
    terms = fields.List(fields.String(), required=True)
    theta = Coefficients(required=True)
    scaled = fields.Nested(ScaledSchema, required=True)
    norm_theta = Number(required=True)
    j_history = fields.List(Number(), required=True, validate=validate.Length(min=1))
    cost = Number(required=True)
    converged = _declare_flag()
    iterations = _declare_count()
    effective_degrees_of_freedom = Number(required=True, allow_none=True)
    folds = fields.Integer(required=True, strict=True, allow_none=True)
    validation = fields.Nested(ValidationSchema, allow_none=True)
    cv_loss = Number(required=True, allow_none=True)
    path = fields.List(fields.Nested(PathPointSchema), required=True)
    baseline = fields.List(
        Number(), required=True, metadata={"description": "The target's mean, or the class shares"}
    )
    metrics = fields.Nested(MetricSetsSchema, required=True)
    importance = fields.Dict(keys=fields.String(), values=Number(), required=True)
    standard_errors = Coefficients()
    p_values = Coefficients()
    residual = fields.Nested(ResidualSchema)
    warnings = fields.List(fields.Nested(WarningSchema), required=True)


class ExportSchema(Schema):
    format = fields.String(required=True, validate=validate.Equal(EXPORT_FORMAT))
    format_version = _declare_count(1)
    model = fields.Nested(ModelSchema, required=True)
    covariance_root = Coefficients()
