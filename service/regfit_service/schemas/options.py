"""Derives marshmallow fields from the options that regfit_core.specs declares."""

from dataclasses import MISSING
from typing import Any

from marshmallow import ValidationError, fields, validate

from regfit_core.errors import InvalidInput
from regfit_core.model.schema import LabelField, Number
from regfit_core.specs.options import Option, list_options
from regfit_core.specs.reading import ReadOptions
from regfit_service.schemas.structured_options import StructuredField

type Field = fields.Field[Any]


class StrictBoolean(fields.Boolean):
    def _deserialize(self, value: Any, *_: Any, **__: Any) -> bool:
        if not isinstance(value, bool):
            raise ValidationError("Must be true or false.")
        return value


class Searchable(fields.Field[Any]):
    """One value, a list of values to compare, or "auto" if the option takes it."""

    def __init__(self, inner: Field, option: Option) -> None:
        one = {"type": "integer" if type(inner) is fields.Integer else "number"}
        limits = {"minimum": option.minimum, "maximum": option.maximum}
        bounded = one | {key: value for key, value in limits.items() if value is not None}
        forms = [bounded, {"type": "array", "items": bounded, "minItems": 1}]
        super().__init__(metadata={"anyOf": forms + [{"const": "auto"}] * option.takes_auto})
        self._inner, self._takes_auto = inner, option.takes_auto

    def _deserialize(self, value: Any, *_: Any, **__: Any) -> Any:
        if value == "auto" and self._takes_auto:
            return value
        if isinstance(value, str) or value == []:
            forms = (
                ', a list of numbers, or "auto"' if self._takes_auto else " or a list of numbers"
            )
            raise ValidationError(f"Must be a number{forms}.")
        load = self._inner.deserialize
        return list(map(load, value)) if isinstance(value, list) else load(value)


def build_field(option: Option, is_query: bool = False) -> Field:
    """In a query, numbers and booleans arrive as text."""
    field = _build_value_field(option, is_query)
    if option.is_searchable:
        field = Searchable(field, option)
    elif option.is_list:
        field = fields.List(field)
    field.required, field.data_key = option.is_required, option.key
    field.metadata = {**field.metadata, "description": option.help}
    if option.default not in (MISSING, None, ()):
        field.metadata["default"] = option.default
    return field


def _build_value_field(option: Option, is_query: bool) -> Field:
    if option.structure:
        return StructuredField(option.structure)
    bounds = validate.Range(
        option.minimum, option.maximum, min_inclusive=not option.is_minimum_exclusive
    )
    if option.value_types == (str,):
        return fields.String(validate=validate.OneOf(option.choices) if option.choices else None)
    if option.value_types == (bool,):
        return fields.Boolean() if is_query else StrictBoolean()
    if option.value_types == (int,):
        return fields.Integer(strict=not is_query, validate=bounds)
    if option.value_types == (float,):
        return fields.Float(validate=bounds) if is_query else Number(validate=bounds)
    return LabelField(validate=None if bool in option.value_types else _reject_boolean)


def _reject_boolean(value: object) -> None:
    if isinstance(value, bool):
        raise ValidationError("Must be text or a number.")


def document_exclusive_bounds(_converter: object, field: Field, ret: dict[str, Any]) -> Any:
    """apispec publishes an exclusive Range as inclusive."""
    for bounds in field.validators:
        if isinstance(bounds, validate.Range) and not bounds.min_inclusive:
            ret["exclusiveMinimum"] = ret.pop("minimum")
        if isinstance(bounds, validate.Range) and not bounds.max_inclusive:
            ret["exclusiveMaximum"] = ret.pop("maximum")
    return {}


READ_FIELDS = {each.name: build_field(each, is_query=True) for each in list_options(ReadOptions)}


def build_read_options(options: dict[str, Any], charset: str | None) -> ReadOptions:
    """The `charset` of Content-Type declares the encoding, unless the option `encoding` does."""
    values: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in options.items()
        if name in READ_FIELDS
    }
    values["encoding"] = values.get("encoding") or charset
    return ReadOptions(**values)


def reject_read_options(options: dict[str, Any]) -> None:
    for name in options:
        if name in READ_FIELDS:
            message = f"The option {name!r} is for table files, not for JSON. Remove it."
            raise InvalidInput("invalid_option", message)


def split_names(values: list[str]) -> list[str]:
    """An option given once is split at commas. Repeated, it can name a column that has one."""
    return values[0].split(",") if len(values) == 1 else values
