"""The documents that the resource routes return."""

from typing import Any, get_args

from marshmallow import Schema, fields, validate

from regfit_core.job_status import JOB_STATUSES
from regfit_core.model.schema import LabelField, ModelSchema, WarningSchema
from regfit_core.specs.job_types import JOB_TYPES
from regfit_core.specs.kinds import KINDS
from regfit_core.tables.table import ColumnType


def _require_string(is_nullable: bool = False, one_of: tuple[str, ...] = ()) -> fields.String:
    choices = validate.OneOf(one_of) if one_of else None
    return fields.String(required=True, allow_none=is_nullable, validate=choices)


def _require_integer(is_nullable: bool = False) -> fields.Integer:
    return fields.Integer(required=True, allow_none=is_nullable)


def _require_number(is_nullable: bool = False) -> fields.Float:
    return fields.Float(required=True, allow_none=is_nullable)


def _require_list(schema: type[Schema]) -> fields.List[Any]:
    return fields.List(fields.Nested(schema), required=True)


def build_page_schema(item: type[Schema]) -> type[Schema]:
    name = item.__name__.removesuffix("Schema").removesuffix("Summary")
    return Schema.from_dict(
        {"items": _require_list(item), "next": _require_string(is_nullable=True)},
        name=f"{name}Page",
    )


class LiveSchema(Schema):
    live = fields.Boolean(required=True)


class ReadinessSchema(Schema):
    ready = fields.Boolean(required=True)
    redis = fields.Boolean(required=True)
    workers = _require_integer(is_nullable=True)
    detail = _require_string()


class ProblemSchema(Schema):
    type = _require_string()
    title = _require_string()
    status = _require_integer()
    code = _require_string()
    detail = _require_string()
    request_id = _require_string()


class ProtocolErrorSchema(Schema):
    error = _require_string()


class CandidateSchema(Schema):
    model_id = _require_string(is_nullable=True)
    degree = _require_integer()
    lambda_ = fields.Float(required=True, allow_none=True, data_key="lambda", attribute="lambda")
    l1_ratio = fields.Float()
    basis = fields.String(allow_none=True)
    norm_theta = _require_number(is_nullable=True)
    cv_loss = _require_number(is_nullable=True)
    error = fields.Nested(WarningSchema, required=True, allow_none=True)


class CallbackSchema(Schema):
    status = _require_string(one_of=("pending", "delivered", "failed"))
    attempts = _require_integer()
    last_error = _require_string(is_nullable=True)
    delivered_at = _require_string(is_nullable=True)


class JobSummarySchema(Schema):
    id = _require_string()
    type = _require_string(one_of=tuple(JOB_TYPES))
    status = _require_string(one_of=JOB_STATUSES)
    kind = _require_string(one_of=tuple(KINDS))
    target = _require_string()
    name = _require_string(is_nullable=True)
    queue_position = _require_integer(is_nullable=True)
    progress = _require_number()
    attempts = _require_integer()
    created_at = _require_string()
    started_at = _require_string(is_nullable=True)
    finished_at = _require_string(is_nullable=True)
    error = fields.Nested(WarningSchema, required=True, allow_none=True)
    warnings = _require_list(WarningSchema)
    model_id = _require_string(is_nullable=True)
    callback_url = _require_string(is_nullable=True)
    callback = fields.Nested(CallbackSchema, required=True, allow_none=True)


class JobSchema(JobSummarySchema):
    current_candidate = fields.Dict(
        fields.String(),
        required=True,
        allow_none=True,
        metadata={"description": "While it runs: the `index`, `degree` and `lambda` being fitted."},
    )
    j_history = fields.List(fields.Float(), required=True)
    candidates = _require_list(CandidateSchema)
    model = fields.Nested(ModelSchema, required=True, allow_none=True)


class ModelSummarySchema(Schema):
    id = _require_string()
    name = _require_string(is_nullable=True)
    version = _require_integer(is_nullable=True)
    aliases = fields.List(fields.String(), required=True)
    created_at = _require_string()
    kind = _require_string(one_of=tuple(KINDS))
    target = _require_string()
    basis = fields.String(allow_none=True)
    degree = _require_integer()
    lambda_ = fields.Float(required=True, data_key="lambda", attribute="lambda")
    rows = _require_integer()
    converged = fields.Boolean(required=True)
    cost = _require_number()
    cv_loss = _require_number(is_nullable=True)
    norm_theta = _require_number()


class NameSchema(Schema):
    name = _require_string()
    latest = _require_integer()
    versions = fields.Integer(required=True, metadata={"description": "The number of versions."})
    aliases = fields.Dict(fields.String(), fields.Integer(), required=True)


class AliasSchema(Schema):
    name = _require_string()
    alias = _require_string()
    version = _require_integer()
    model_id = _require_string()
    previous_version = _require_integer(is_nullable=True)


class ColumnIssueSchema(WarningSchema):
    value = LabelField(required=True)


class ColumnSchema(Schema):
    name = _require_string()
    type = _require_string(one_of=get_args(ColumnType))
    missing = _require_integer()
    min = _require_number(is_nullable=True)
    max = _require_number(is_nullable=True)
    distinct = _require_integer(is_nullable=True)
    values = fields.List(LabelField(), required=True, allow_none=True)
    left_out = _require_string(is_nullable=True)
    doubts = _require_list(ColumnIssueSchema)


class DatasetSchema(Schema):
    id = _require_string()
    name = _require_string(is_nullable=True)
    rows = _require_integer()
    columns = _require_list(ColumnSchema)
    warnings = _require_list(WarningSchema)
    bytes = _require_integer()
    created_at = _require_string()


class PlotListSchema(Schema):
    model_id = _require_string()
    plots = fields.List(fields.String(), required=True)


class PlotSchema(Schema):
    """The remaining fields depend on the plot."""

    class Meta:
        unknown = "include"

    plot = _require_string()
    model_id = _require_string()
    x_label = _require_string()
    y_label = _require_string()
