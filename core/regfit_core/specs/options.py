"""The one declaration of an option, from which schemas, flags and form fields are derived."""

from dataclasses import MISSING, dataclass, field, fields
from functools import cache
from types import NoneType
from typing import Any, Literal, Union, get_args, get_origin

# "input" selects or describes inputs. A "reserved" column is no input unless `features` names it.
# An "auxiliary" one is loaded whether or not it is an input.
ColumnRole = Literal["input", "reserved", "auxiliary"]


@dataclass(frozen=True)
class Option:
    """`value_types` and `choices` describe one value. A searchable option also takes a list.

    An option with a `structure` holds pairs or a mapping, and is text in a flag or a query.
    """

    name: str
    default: Any
    value_types: tuple[type, ...]
    choices: tuple[Any, ...]
    is_list: bool
    is_searchable: bool
    takes_auto: bool
    help: str
    minimum: float | None = None
    maximum: float | None = None
    is_minimum_exclusive: bool = False
    role: ColumnRole | None = None
    needs_classes: bool = False
    is_internal: bool = False
    structure: str | None = None

    @property
    def key(self) -> str:
        """The name in JSON and in a query: `lambda` for `lambda_`."""
        return self.name.removesuffix("_")

    @property
    def is_required(self) -> bool:
        return self.default is MISSING


def declare_option(default: Any, help: str, **properties: Any) -> Any:
    """A dataclass field. `properties` are those of Option; MISSING as `default` requires it."""
    return field(default=default, metadata={"help": help, **properties})


@cache
def list_options(spec_class: type) -> tuple[Option, ...]:
    options = []
    for each in fields(spec_class):
        forms = _flatten_union(each.type)
        lists = [form for form in forms if get_origin(form) in (list, tuple)]
        values = _flatten_union(get_args(lists[0])[0]) if lists else forms
        choices = tuple(c for form in values if get_origin(form) is Literal for c in get_args(form))
        derived: dict[str, Any] = {
            "value_types": (str,) if choices else values,
            "choices": choices,
            "is_list": len(lists) == len(forms),
            "is_searchable": 0 < len(lists) < len(forms),
            "takes_auto": Literal["auto"] in forms,
        }
        if "structure" in each.metadata:
            derived = {"value_types": (str,), "choices": (), "is_list": False}
            derived |= {"is_searchable": False, "takes_auto": False}
        options.append(Option(each.name, each.default, **derived | dict(each.metadata)))
    return tuple(options)


def _flatten_union(annotation: Any) -> tuple[Any, ...]:
    forms = get_args(annotation) if get_origin(annotation) is Union else (annotation,)
    return tuple(form for form in forms if form is not NoneType)
