"""The columns that a fit names, by the role that their option declares."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from regfit_core.specs.fit import FitSpec
from regfit_core.specs.options import list_options

_COLUMN_OPTIONS = [option for option in list_options(FitSpec) if option.role]


class ColumnRoles:
    """`by_option` has each option's columns; `reserved` those of the target, weights and so on.

    `required` are the columns to load beside the inputs.
    """

    def __init__(self, spec: FitSpec) -> None:
        self._spec = spec
        self.by_option: dict[str, list[str]] = {}
        self.reserved: list[str] = []
        self.required: list[str] = []
        for option in _COLUMN_OPTIONS:
            value = getattr(spec, option.name)
            self.by_option[option.name] = [value] if isinstance(value, str) else value or []
            if option.role == "reserved":
                self.reserved += self.by_option[option.name]
            if option.role != "input":
                self.required += self.by_option[option.name]
        self.by_option["interactions"] = [name for pair in spec.named_pairs for name in pair]
        self.by_option["monotone"] = list(spec.monotone or ())

    def rename_columns(self, new_names: Mapping[str, str]) -> FitSpec:
        changes: dict[str, Any] = {}
        for option in _COLUMN_OPTIONS:
            if names := [new_names.get(name, name) for name in self.by_option[option.name]]:
                changes[option.name] = names if option.is_list else names[0]
        if pairs := self._spec.named_pairs:
            changes["interactions"] = [[new_names.get(n, n) for n in pair] for pair in pairs]
        if monotone := self._spec.monotone:
            changes["monotone"] = {new_names.get(n, n): each for n, each in monotone.items()}
        return replace(self._spec, **changes)
