"""JSON, and strict request schemas whose errors name the field and the remedy."""

import codecs
from collections.abc import Collection, Iterable
from functools import cache
from itertools import islice
from typing import Any, Self
from urllib.parse import parse_qsl

import orjson
from marshmallow import Schema, ValidationError, fields, pre_load

from regfit_core.errors import InvalidInput, Malformed
from regfit_core.limits import Limits
from regfit_core.tables.message_format import flatten_errors, suggest_name

JSON = "application/json"
_MAX_QUERY_OPTIONS = 1000
_MAX_REPORTED_ERRORS = 5


def dump_json(document: object) -> bytes:
    """Strict JSON: NaN and infinity become null."""
    return orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY)


def parse_json(data: bytes) -> dict[str, Any]:
    if not data:
        raise Malformed("invalid_json", "The body is empty. Send a JSON object or a file.")
    try:
        document = orjson.loads(data.removeprefix(codecs.BOM_UTF8))
    except orjson.JSONDecodeError as error:
        is_nan = error.doc.startswith(("NaN", "Infinity", "-Infinity"), max(error.pos, 0))
        hint = " JSON has no NaN or Infinity: send null for a missing cell." if is_nan else ""
        raise Malformed("invalid_json", f"The body is not valid JSON: {error}.{hint}") from None
    if not isinstance(document, dict):
        raise InvalidInput("invalid_body", 'The body must be a JSON object, such as {"x": [1, 2]}.')
    return document


def reject_unknown_keys(keys: Iterable[str], known_keys: Collection[str], noun: str) -> None:
    for key in keys:
        if key not in known_keys:
            hint = suggest_name(key, known_keys, f"{noun}s")
            raise InvalidInput(f"unknown_{noun}", f"Unknown {noun} {key[:80]!r}. {hint}")


class _RequestSchema(Schema):
    noun: str

    def get_fields_by_key(self) -> dict[str, fields.Field[Any]]:
        return {field.data_key or name: field for name, field in self.load_fields.items()}

    def handle_error(self, error: ValidationError, *_: Any, **__: Any) -> None:
        errors = islice(flatten_errors(error.messages), _MAX_REPORTED_ERRORS)
        detail = " ".join(f"{self.noun.capitalize()} {path!r}: {text}" for path, text in errors)
        raise InvalidInput(f"invalid_{self.noun}", detail) from None


class QuerySchema(_RequestSchema):
    noun = "option"

    def parse_query(self, query: str) -> dict[str, Any]:
        """The input for `load`. Only list options may repeat."""
        try:
            pairs = parse_qsl(query, keep_blank_values=True, max_num_fields=_MAX_QUERY_OPTIONS)
        except ValueError:
            message = f"Send at most {_MAX_QUERY_OPTIONS} query options."
            raise Malformed("invalid_query", message) from None
        fields_by_key, options = self.get_fields_by_key(), dict[str, Any]()
        reject_unknown_keys((key for key, _ in pairs), fields_by_key, self.noun)
        for key, value in pairs:
            if type(fields_by_key[key]) is fields.List:
                options.setdefault(key, []).append(value)
            elif options.setdefault(key, value) != value:
                message = f"The option {key!r} is given twice. Give it once."
                raise InvalidInput("invalid_option", message)
        return options


class BodySchema(_RequestSchema):
    """A field that is null counts as absent."""

    noun = "field"

    def __init__(self, limits: Limits | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.limits = limits or Limits()

    @classmethod
    def load_body(cls, data: bytes, limits: Limits) -> dict[str, Any]:
        loaded: dict[str, Any] = cls.get_instance(limits).load(parse_json(data))
        return loaded

    @classmethod
    @cache
    def get_instance(cls, limits: Limits) -> Self:
        return cls(limits)

    @pre_load
    def drop_null_fields(self, document: dict[str, Any], **_: Any) -> dict[str, Any]:
        reject_unknown_keys(document, self.get_fields_by_key(), self.noun)
        return {key: value for key, value in document.items() if value is not None}
