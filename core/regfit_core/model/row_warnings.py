"""Warnings about the rows that were scored."""

import numpy as np
from numpy.typing import NDArray

from regfit_core.basis.terms import UNSEEN_CODE
from regfit_core.errors import InvalidInput
from regfit_core.model.levels import LevelIndex
from regfit_core.model.model import Model
from regfit_core.tables.column_transforms import get_missing_mask
from regfit_core.tables.message_format import format_list, format_value
from regfit_core.tables.table import Column, Table
from regfit_core.warning_records import WarningRecord, create_warning

Mask = NDArray[np.bool_]

_MAX_EXAMPLE_ROWS = 5


def inspect_rows(model: Model, table: Table) -> tuple[list[WarningRecord], Mask]:
    """The warnings for a table, and the rows that the model's `missing: "drop"` leaves unscored.

    Raises InvalidInput for a missing cell under `missing: "error"`.
    """
    policy = model.missing
    warnings = []
    incomplete = np.zeros(table.row_count, bool)
    for index, entry in enumerate(model.inputs):
        column = table.columns[index]
        if index in model.level_indexes:
            warnings += _check_levels(column, model.level_indexes[index])
        else:
            warnings += _check_range(column, entry["min"], entry["max"], model.smooths is not None)
        if not (missing := get_missing_mask(column)).any():
            continue
        description = f"Column {format_value(column.name)} has no value in {describe_rows(missing)}"
        if policy == "error":
            raise InvalidInput(
                "missing_value", f'{description}, and the model was fitted with missing: "error".'
            )
        if policy == "drop":
            incomplete |= missing
            warnings.append(
                create_warning("incomplete_rows", f"{description}; the prediction there is null.")
            )
        elif not entry.get("missing_term"):
            warnings.append(
                create_warning("imputed", f"{description}; the training mean was used.")
            )
    for column in table.columns[len(model.inputs) : len(model.formats)]:
        if (missing := get_missing_mask(column)).any():
            incomplete |= missing
            message = f"Column {format_value(column.name)} has no value in {describe_rows(missing)}"
            warnings.append(
                create_warning("incomplete_rows", f"{message}; the prediction there is null.")
            )
    return warnings, incomplete


def build_overflow_warnings(has_overflowed: Mask) -> list[WarningRecord]:
    if not has_overflowed.any():
        return []
    message = f"The inputs are too large to score in {describe_rows(has_overflowed)}."
    return [create_warning("overflow", f"{message} The prediction there is null.")]


def describe_rows(mask: Mask) -> str:
    """Such as "row 3" or "12 rows (3, 4, 9, 11, 20, …)", counting from 1."""
    rows = np.flatnonzero(mask)
    if len(rows) == 1:
        return f"row {rows[0] + 1}"
    first = ", ".join(str(row + 1) for row in rows[:_MAX_EXAMPLE_ROWS])
    return f"{len(rows):,} rows ({first}{', …' if len(rows) > _MAX_EXAMPLE_ROWS else ''})"


def _check_range(
    column: Column, minimum: float, maximum: float, is_flat: bool
) -> list[WarningRecord]:
    outside = (column.values < minimum) | (column.values > maximum)
    if not outside.any():
        return []
    low, high = (
        str(np.datetime64(int(bound // 1), "D")) if column.format.type == "date" else f"{bound:.8g}"
        for bound in (minimum, maximum)
    )
    outcome = (
        "its curve stays at its end value" if is_flat else "the prediction is an extrapolation"
    )
    message = (
        f"Column {format_value(column.name)} is outside its training range, {low} to {high}, in "
        f"{describe_rows(outside)}; {outcome} there."
    )
    return [create_warning("out_of_range", message)]


def _check_levels(column: Column, level_index: LevelIndex) -> list[WarningRecord]:
    unseen = level_index.encode(column) == UNSEEN_CODE
    if not unseen.any():
        return []
    message = (
        f"Column {format_value(column.name)} has {describe_levels(column, unseen)}, not seen in "
        f"training, in {describe_rows(unseen)}; the average over the known levels was used."
    )
    return [create_warning("unseen_level", message)]


def describe_levels(column: Column, mask: Mask) -> str:
    return format_list([column.levels[code] for code in np.unique(column.values[mask])])
