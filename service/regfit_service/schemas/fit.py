"""The requests that submit a fit, with every check that does not depend on the data."""

import math
import re
from contextlib import suppress
from typing import Any

from marshmallow import fields, post_load, pre_load, validates_schema

from regfit_core.errors import InvalidInput, Malformed
from regfit_core.families import get_family
from regfit_core.identifiers import check_name
from regfit_core.limits import Limits, get_setting_name
from regfit_core.parsing.inline_data import read_inline_training_table
from regfit_core.specs.fit import FitSpec
from regfit_core.specs.kinds import KINDS
from regfit_core.specs.options import Option, list_options
from regfit_service.schemas.base import BodySchema, QuerySchema
from regfit_service.schemas.options import READ_FIELDS, Field, build_field, split_names
from regfit_service.schemas.resource_requests import CALLBACK_URL_FIELD, IdempotencyHeaders
from regfit_service.schemas.scoring import CELLS, WEIGHTS, X

_OPTIONS = list_options(FitSpec)
_QUERY_OPTIONS = [option for option in _OPTIONS if option.key not in READ_FIELDS]
_FILE_HINT = "To fit a table file, send it to /v1/jobs/file, with the fields in the query."
# A first line that has a separator, and does not start as JSON does.
_TABLE_START = re.compile(rb"(?!(?:\xef\xbb\xbf)?\s*[\[{])[^\r\n]{0,1000}[,;\t]")

_DeclaredFields: Any = BodySchema.from_dict({each.name: build_field(each) for each in _OPTIONS})


class FitSpecSchema(_DeclaredFields):  # type: ignore[misc]
    @pre_load
    def check_list_lengths(self, document: dict[str, Any], **_: Any) -> dict[str, Any]:
        """Runs first, because marshmallow would take minutes over millions of entries."""
        lengths = {key: len(value) for key, value in document.items() if isinstance(value, list)}
        keys = ["degree", "lambda", *(["l1_ratio"] if "l1_ratio" in lengths else [])]
        counts = [lengths.get(key, 1) for key in keys]
        if max(*counts, math.prod(counts)) > self.limits.candidates:
            raise InvalidInput(
                "too_many_candidates",
                f"{' and '.join(map(repr, keys))} list {' × '.join(map(str, counts))} candidates, "
                "over the limit of "
                f"{self.limits.candidates} ({get_setting_name('candidates')}). "
                'List fewer, or use "auto".',
            )
        for option in _OPTIONS:
            if option.is_list and lengths.get(option.key, 0) > self.limits.columns:
                raise InvalidInput(
                    "invalid_field",
                    f"The field {option.key!r} lists more than {self.limits.columns:,} entries "
                    f"({get_setting_name('columns')}). List fewer.",
                )
        return document

    @validates_schema
    def check_options(self, fit: dict[str, Any], **_: Any) -> None:
        degree = max(fit["degree"]) if isinstance(fit.get("degree"), list) else fit.get("degree")
        if isinstance(degree, int) and degree > self.limits.degree:
            raise InvalidInput(
                "degree_too_high",
                f"'degree' is {degree}, over the limit of {self.limits.degree} "
                f"({get_setting_name('degree')}). Use a lower degree.",
            )
        family = get_family(fit["kind"])
        if "solver" in fit and fit["solver"] not in family.solvers:
            solvers = " or ".join(map(repr, family.solvers))
            message = f"The 'solver' of a {fit['kind']} fit must be {solvers}."
            raise InvalidInput("invalid_field", message)
        for option in _OPTIONS:
            if option.needs_classes and option.name in fit and not family.has_classes:
                kinds = " and ".join(kind for kind in KINDS if get_family(kind).has_classes)
                message = f"The field {option.key!r} is for {kinds} fits only. Remove it."
                raise InvalidInput("invalid_field", message)
        if "name" in fit:
            check_name(fit["name"])


class FitRequestSchema(FitSpecSchema):
    """Loads FitSpec's fields, and `data`: a Table, or a dataset's id."""

    # The arrays are raw fields, because NumPy validates them many times faster.
    x = fields.Raw(metadata=X)
    y = fields.Raw(metadata={"description": "The target of each row.", **CELLS})
    weights = fields.Raw(metadata=WEIGHTS)
    dataset = fields.String(metadata={"description": "A dataset's id, instead of x and y."})
    target = fields.String(metadata={"description": "The dataset's column to predict."})
    callback_url = CALLBACK_URL_FIELD

    @classmethod
    def load_body(cls, data: bytes, limits: Limits) -> Any:
        if _TABLE_START.match(data):
            raise Malformed("invalid_json", f"The body is not valid JSON. {_FILE_HINT}")
        return super().load_body(data, limits)

    @post_load
    def load_data(self, fit: dict[str, Any], **_: Any) -> dict[str, Any]:
        given = [key for key in ("x", "y", "dataset", "target") if key in fit]
        if given == ["x", "y"]:
            fit["data"], fit["target"], fit["weights"] = read_inline_training_table(
                fit.pop("x"), fit.pop("y"), fit.get("weights"), self.limits
            )
        elif given != ["dataset", "target"]:
            raise InvalidInput(
                "invalid_data",
                "Send either 'x' and 'y', or 'dataset' and 'target'. "
                f"This request has {', '.join(map(repr, given)) or 'none of them'}.",
            )
        elif not isinstance(fit.get("weights", ""), str):
            message = "With a dataset, the field 'weights' must name one of its columns."
            raise InvalidInput("invalid_field", message)
        else:
            fit["data"] = fit.pop("dataset")
        return fit


class JsonFitOptions(QuerySchema):
    def parse_query(self, query: str) -> dict[str, Any]:
        if query:
            raise InvalidInput("unknown_option", f"This URL takes no options. {_FILE_HINT}")
        return {}


class SubmitHeaders(IdempotencyHeaders):
    prefer = fields.String(
        data_key="Prefer",
        metadata={"description": "`wait=N` returns 200 if the job ends within N seconds."},
    )


def _build_text_field(option: Option) -> Field:
    metadata = {"description": option.help} | ({"enum": option.choices} if option.choices else {})
    if option.is_list or option.is_searchable:
        return fields.List(fields.String(), metadata=metadata)
    return fields.String(required=option.is_required, metadata=metadata)


# The fit's options stay text here, and `load_fit_query` validates them.
FileFitOptions = QuerySchema.from_dict(
    {option.key: _build_text_field(option) for option in _QUERY_OPTIONS}
    | READ_FIELDS
    | {"callback_url": CALLBACK_URL_FIELD}
)


def load_fit_query(options: dict[str, Any], limits: Limits) -> FitSpec:
    given = (option for option in _QUERY_OPTIONS if option.key in options)
    document = {option.key: _convert_text(option, options[option.key]) for option in given}
    return FitSpec(**FitSpecSchema.get_instance(limits).load(document))


def _convert_text(option: Option, text: Any) -> Any:
    """The value as it would appear in a JSON body."""
    if option.is_searchable:
        values = [_parse_scalar(item) for each in text for item in each.split(",")]
        return values if len(values) > 1 else values[0]
    if option.is_list:
        return split_names(text)
    return text if str in option.value_types else _parse_scalar(text)


def _parse_scalar(text: str) -> Any:
    for parse in (int, float, {"true": True, "false": False}.__getitem__):
        with suppress(ValueError, KeyError):
            # In a query, the plus sign of 1e+3 arrives as a space.
            return parse(text.strip().replace(" ", "+").lower())
    return text
