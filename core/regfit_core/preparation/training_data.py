"""Selects and converts the rows and columns that a fit uses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from regfit_core.errors import InvalidInput
from regfit_core.families import get_family
from regfit_core.limits import Limits
from regfit_core.parsing.date_columns import center_century
from regfit_core.parsing.missing import mask_missing_values
from regfit_core.preparation.column_roles import check_named_inputs
from regfit_core.preparation.feature_selection import (
    build_issue_error,
    build_missing_cell_error,
    build_negative_weight_error,
    check_coefficient_count,
    select_features,
)
from regfit_core.preparation.offsets import compute_offsets
from regfit_core.specs.fit import FitSpec
from regfit_core.specs.roles import ColumnRoles
from regfit_core.tables.column_transforms import (
    are_integers,
    convert_to_category,
    find_blocking_issue,
    get_missing_mask,
    take_rows,
)
from regfit_core.tables.message_format import format_count, format_row_number, format_value
from regfit_core.tables.summary import ColumnSummary, summarize_table
from regfit_core.tables.table import Column, ColumnFormat, Table
from regfit_core.warning_records import WarningRecord, create_warning

_MAX_LISTED_COLUMNS = 8


@dataclass(frozen=True, slots=True)
class TrainingData:
    """The rows and columns that a fit uses. Inputs have missing cells only if they are imputed.

    The target has none. For a logistic fit it is a category whose levels are the classes.
    Every level of every category occurs, and every weight is above zero.
    """

    inputs: tuple[Column, ...]
    target: Column
    weights: NDArray[np.float64] | None = None
    warnings: tuple[WarningRecord, ...] = ()
    weights_format: ColumnFormat | None = None
    groups: Column | None = None
    times: Column | None = None
    offsets: NDArray[np.float64] | None = None
    exposure_format: ColumnFormat | None = None
    offset_format: ColumnFormat | None = None


def check_fit(
    spec: FitSpec, summaries: Sequence[ColumnSummary], rows: int, limits: Limits
) -> list[str]:
    """Runs every check that needs only `summaries`. Returns the names of the required columns."""
    inputs = select_features(spec, summaries, rows, limits).inputs
    return list(dict.fromkeys([*inputs, *ColumnRoles(spec).required]))


def prepare_training_data(
    spec: FitSpec, table: Table, limits: Limits, summaries: Sequence[ColumnSummary] | None = None
) -> TrainingData:
    """Given the whole dataset's `summaries`, `table` needs only the columns `check_fit` named.

    No numeric column is copied unless rows are dropped or `missing_values` occur in it.
    """
    plan = select_features(spec, summaries or summarize_table(table), table.row_count, limits)
    by_name = {column.name: column for column in table.columns}
    categorical = set(spec.categorical or ())
    inputs = [_prepare_column(spec, by_name[name], name in categorical) for name in plan.inputs]
    target = _convert_target(
        spec, _prepare_column(spec, by_name[spec.target], spec.target in categorical)
    )
    weights = None if spec.weights is None else _prepare_column(spec, by_name[spec.weights], False)
    groups = times = None
    if spec.group_column is not None:
        groups = _prepare_column(spec, by_name[spec.group_column], True)
    if spec.time_column is not None:
        times = _prepare_column(spec, by_name[spec.time_column], False)

    exposure, offset = (
        _prepare_column(spec, by_name[name], False) if name else None
        for name in (spec.exposure, spec.offset)
    )

    usable, dropped = _find_usable_rows(spec, inputs, target, weights, [exposure, offset])
    if exposure and dropped:
        exposure = replace(exposure, values=np.where(usable, exposure.values, np.nan))
    offsets = compute_offsets(exposure, offset)
    if dropped:
        offsets = None if offsets is None else offsets[usable]
        inputs = [take_rows(column, usable) for column in inputs]
        target = take_rows(target, usable)
        weights, groups, times = (c and take_rows(c, usable) for c in (weights, groups, times))
    inputs, empty_warnings = _drop_empty_inputs(inputs, spec.missing_policy == "impute")
    check_named_inputs(spec, [column.name for column in inputs])

    get_family(spec.kind).check_target_column(spec, target)
    levels = {c.name: len(c.levels) for c in inputs if c.format.type == "category"}
    check_coefficient_count(spec, len(inputs) - len(levels), levels, len(target.levels), limits)
    warnings = (*table.warnings, *plan.warnings, *empty_warnings, *dropped)
    target, *inputs = map(_record_reading, (target, *inputs))
    weights_format, *offset_formats = (
        _record_reading(c).format if c else None for c in (weights, exposure, offset)
    )
    weight_values = weights.values if weights else None
    return TrainingData(
        tuple(inputs),
        target,
        weight_values,
        warnings,
        weights_format,
        groups,
        times,
        offsets,
        *offset_formats,
    )


def _prepare_column(spec: FitSpec, column: Column, categorical: bool) -> Column:
    column = mask_missing_values(column, spec.missing_values or ())
    if categorical:
        return convert_to_category(column)
    if issue := find_blocking_issue(column):
        raise build_issue_error(issue)
    return column


def _convert_target(spec: FitSpec, column: Column) -> Column:
    if get_family(spec.kind).has_classes:
        return convert_to_category(column)
    if column.format.type == "category":  # true and false, as 1 and 0
        numbers = np.array([*column.levels, np.nan], np.float64)
        return Column(replace(column.format, type="number"), numbers[column.values])
    return column


def _record_reading(column: Column) -> Column:
    """Adds to a column's format what the training rows show about how to read later ones."""
    format_ = column.format
    if format_.type == "date":
        return center_century(column)
    if (format_.type, format_.decimal) == ("number", ".") and are_integers(column.values):
        return replace(column, format=replace(format_, whole=True))
    return column


def _find_usable_rows(
    spec: FitSpec,
    inputs: list[Column],
    target: Column,
    weights: Column | None,
    offsets: list[Column | None],
) -> tuple[NDArray[np.bool_], list[WarningRecord]]:
    """A dropped row is counted once, under the first reason that applies to it."""
    usable = np.ones(len(target.values), np.bool_)
    warnings = []

    def drop_rows(rows: NDArray[np.bool_], reason: str) -> None:
        rows &= usable
        if count := int(np.count_nonzero(rows)):
            first = format_row_number(int(rows.argmax()))
            message = f"Left out {format_count(count, 'row')} {reason}; the first is {first}."
            warnings.append(create_warning("rows_dropped", message))
            usable[rows] = False

    drop_rows(get_missing_mask(target), f"with no target {format_value(target.name)}")
    if weights:
        if (negative := weights.values < 0).any():
            raise build_negative_weight_error(
                weights.name, float(weights.values[negative.argmax()])
            )
        drop_rows(~(weights.values > 0), "with a weight that is zero or missing")
    for column in filter(None, offsets):
        drop_rows(get_missing_mask(column), f"with no {format_value(column.name)}")
    if spec.missing == "drop":
        incomplete = np.zeros_like(usable)
        for column in inputs:
            incomplete |= get_missing_mask(column)
        drop_rows(incomplete, "with a missing input")
    elif spec.missing == "error":
        for column in inputs:
            if (missing := get_missing_mask(column) & usable).any():
                raise build_missing_cell_error(
                    column.name, format_row_number(int(missing.argmax()))
                )
    if not usable.any():
        reasons = " ".join(warning["message"] for warning in warnings)
        raise InvalidInput("no_rows", f"No row is left to fit on. {reasons}")
    return usable, warnings


def _drop_empty_inputs(
    inputs: list[Column], is_imputing: bool
) -> tuple[list[Column], list[WarningRecord]]:
    """Drops the inputs that are missing in every row, and counts the other missing cells."""
    rows = len(inputs[0].values)
    missing = {column.name: int(np.count_nonzero(get_missing_mask(column))) for column in inputs}
    empty = {name: None for name, count in missing.items() if count == rows}
    if len(empty) == len(inputs):
        raise InvalidInput("no_inputs", "Every input is missing in all the rows with a target.")
    warnings = [
        create_warning(
            "column_left_out",
            f"Column {format_value(name)} is left out: the rows used have no value.",
        )
        for name in empty
    ]
    imputed = [(count, name) for name, count in missing.items() if 0 < count < rows]
    if imputed and is_imputing:
        most_imputed = sorted(imputed, reverse=True)[:_MAX_LISTED_COLUMNS]
        counts = ", ".join(f"{count:,} in {format_value(name)}" for count, name in most_imputed)
        more = len(imputed) - len(most_imputed)
        counts += f", and fewer in {format_count(more, 'other column')}" if more else ""
        message = f"Missing cells were filled with their column's mean. Of {rows:,} rows: {counts}."
        warnings.append(create_warning("imputed", message))
    return [column for column in inputs if column.name not in empty], warnings
