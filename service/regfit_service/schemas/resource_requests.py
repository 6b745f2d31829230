"""The query options and small bodies of the resource routes."""

from marshmallow import Schema, fields, validate
from webargs.fields import DelimitedList

from regfit_core.errors import Malformed
from regfit_core.job_status import JOB_STATUSES
from regfit_core.specs.job_types import JOB_TYPES
from regfit_core.store.encoding import MAX_PAGE_SIZE
from regfit_service.schemas.base import BodySchema, QuerySchema
from regfit_service.schemas.scoring import TableFileOptions

MAX_DATASET_NAME_LENGTH = 255
_MAX_VERSION = 10**15 - 1

CALLBACK_URL_FIELD = fields.String(
    metadata={"description": "Gets a signed POST when the job ends. Under REGFIT_CALLBACK_ROOTS."}
)


def _check_idempotency_key(key: str) -> None:
    if not (key and key.isascii()):
        raise Malformed(
            "invalid_idempotency_key",
            "The Idempotency-Key header is empty or is not ASCII. Send a key such as a UUID.",
        )


class IdempotencyHeaders(Schema):
    idempotency_key = fields.String(
        data_key="Idempotency-Key",
        validate=_check_idempotency_key,
        metadata={
            "description": "ASCII. A retry with the same key and request stores nothing new."
        },
    )


class PageOptions(QuerySchema):
    limit = fields.Integer(load_default=50, validate=validate.Range(1, MAX_PAGE_SIZE))
    cursor = fields.String(metadata={"description": "The `next` of the previous page."})


class JobPageOptions(PageOptions):
    status = fields.String(validate=validate.OneOf(JOB_STATUSES))
    type = fields.String(validate=validate.OneOf(tuple(JOB_TYPES)))
    name = fields.String(metadata={"description": "The name that the job publishes under."})
    dataset = fields.String(metadata={"description": "The id of the job's dataset."})


class ModelPageOptions(PageOptions):
    name = fields.String(metadata={"description": "List only the versions of this name."})


class ImportOptions(QuerySchema):
    name = fields.String(metadata={"description": "Publish it as the next version of this name."})


class WaitOptions(QuerySchema):
    wait = fields.Float(
        load_default=0,
        validate=validate.Range(min=0),
        metadata={"description": "Wait until the job ends, for at most this many seconds."},
    )


class UploadOptions(TableFileOptions):
    name = fields.String(
        validate=validate.Length(max=MAX_DATASET_NAME_LENGTH),
        metadata={"description": "A display name. By default, a multipart file's name."},
    )
    temporary = fields.Boolean(
        load_default=False,
        metadata={"description": "For one fit: unlisted, and deleted when its job ends."},
    )


class GridOptions(QuerySchema):
    range = DelimitedList(
        fields.Float(), metadata={"description": "A low and a high for each input: -1,1.5,-1,1.5."}
    )
    points = fields.Integer(
        validate=validate.Range(min=2), metadata={"description": "Grid points along each input."}
    )


class PlotOptions(GridOptions):
    input = fields.List(
        fields.String(),
        validate=validate.Length(max=2),
        metadata={"description": "For effect: an input, by default the most important, or two."},
    )


class AliasRequestSchema(BodySchema):
    version = fields.Integer(required=True, strict=True, validate=validate.Range(1, _MAX_VERSION))
    expected_version = fields.Integer(
        strict=True,
        validate=validate.Range(0, _MAX_VERSION),
        metadata={"description": "Move the alias only if it points here now; 0 for not set."},
    )
