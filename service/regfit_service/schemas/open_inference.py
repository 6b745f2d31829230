"""The documents of the Open Inference Protocol."""

from typing import Any

import numpy as np
from marshmallow import Schema, fields, validate

BYTES = "BYTES"
DTYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype("?"),
    **{f"UINT{bits}": np.dtype(f"<u{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"INT{bits}": np.dtype(f"<i{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"FP{bits}": np.dtype(f"<f{bits // 8}") for bits in (16, 32, 64)},
}


class ReadySchema(Schema):
    name = fields.String()
    ready = fields.Boolean(required=True)


class ServerMetadataSchema(Schema):
    name = fields.String(required=True)
    version = fields.String(required=True)
    extensions = fields.List(fields.String(), required=True)


class RequestedOutputSchema(Schema):
    name = fields.String(required=True)
    parameters = fields.Dict()


class TensorSchema(RequestedOutputSchema):
    datatype = fields.String(required=True, validate=validate.OneOf([*DTYPES, BYTES]))
    shape = fields.List(fields.Integer(), required=True)
    data = fields.Raw(metadata={"type": "array", "items": {}})


class ModelMetadataSchema(Schema):
    name = fields.String(required=True)
    versions = fields.List(fields.String())
    platform = fields.String(required=True)
    inputs = fields.List(fields.Nested(TensorSchema), required=True)
    outputs = fields.List(fields.Nested(TensorSchema), required=True)


class InferRequestSchema(Schema):
    id = fields.String()
    parameters = fields.Dict()
    inputs = fields.List(fields.Nested(TensorSchema), required=True)
    outputs = fields.List(fields.Nested(RequestedOutputSchema))


class InferResponseSchema(Schema):
    id = fields.String()
    model_name = fields.String(required=True)
    model_version = fields.String()
    parameters = fields.Dict(required=True)
    outputs = fields.List(fields.Nested(TensorSchema), required=True)
