"""Matches the column names of a model or a fit to those of a table."""

from collections.abc import Sequence
from typing import Any

from regfit_core.errors import InvalidInput
from regfit_core.specs.fit import FitSpec
from regfit_core.specs.roles import ColumnRoles
from regfit_core.tables.message_format import (
    format_count,
    format_list,
    format_row_number,
    format_value,
)
from regfit_core.tables.table import ColumnFormat, normalize_label

_NO_HEADER_HINT = " If this is a file without a header, send it with `header=false`."


def match_columns(
    names: Sequence[str] | None, width: int, formats: Sequence[ColumnFormat], keep: Sequence[str]
) -> Sequence[int]:
    """The positions of the columns in `formats`, then of those in `keep`.

    Columns without names match by position, and only if there are exactly as many.
    """
    if names is None:
        if width != len(formats):
            needed = [format_.name for format_ in formats]
            raise InvalidInput(
                "wrong_width",
                f"Each row has {format_count(width, 'value')}, but the model needs {len(needed)}: "
                f"{format_list(needed)}. Send rows of exactly those, or name the columns.",
            )
        if not keep:
            return range(width)
        names = [format_.name for format_ in formats]
    positions = {name: position for position, name in enumerate(names)}
    expected = [format_.name for format_ in formats] + list(keep)
    if absent := [name for name in expected if name not in positions]:
        positions |= _match_normalized_names(absent, names, set(expected))
    if absent := [name for name in absent if name not in positions]:
        subject = "`keep` asks for" if set(absent) <= set(keep) else "The model needs"
        raise InvalidInput(
            "missing_column",
            f"{subject} {'column' if len(absent) == 1 else 'columns'} {format_list(absent)}, "
            f"but the data has only {format_list(names)}. Add or rename what is missing."
            + (_NO_HEADER_HINT if len(absent) == len(formats) == width else ""),
        )
    return [positions[name] for name in expected]


def resolve_column_names(spec: FitSpec, names: Sequence[str]) -> FitSpec:
    """The spec, with each column name replaced by its match in `names`."""
    roles = ColumnRoles(spec)
    requested = {name for columns in roles.by_option.values() for name in columns}
    if not (absent := requested.difference(names)):
        return spec
    found = _match_normalized_names(sorted(absent), names, requested)
    return roles.rename_columns({name: names[index] for name, index in found.items()})


def _match_normalized_names(
    absent: list[str], names: Sequence[str], expected: set[str]
) -> dict[str, int]:
    """Matches names that differ only in letter case or whitespace, where the match is unique."""
    unmatched: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        if name not in expected:
            unmatched.setdefault(normalize_label(name), []).append(position)
    found = {name: unmatched.pop(normalize_label(name), []) for name in dict.fromkeys(absent)}
    return {name: positions[0] for name, positions in found.items() if len(positions) == 1}


def check_record_keys(records: list[dict[str, Any]], names: list[str]) -> None:
    needed = set(names)
    for row, record in enumerate(records):
        if not record.keys() >= needed:
            absent = next(name for name in names if name not in record)
            raise InvalidInput(
                "missing_column",
                f"The record in {format_row_number(row)} has no {format_value(absent)}, which the "
                "model needs. Add it, with null if its value is missing.",
            )
