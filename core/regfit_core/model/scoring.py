"""Scores tables with a model, for the service and for the client."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regfit_core.basis.basis import Basis
from regfit_core.basis.terms import MAX_BATCH_ROWS as MAX_BATCH_ROWS
from regfit_core.basis.terms import Codes, Floats, get_block_row_count
from regfit_core.errors import InvalidInput
from regfit_core.families import links
from regfit_core.model.model import Document, Model
from regfit_core.model.row_warnings import build_overflow_warnings, inspect_rows
from regfit_core.preparation.offsets import compute_offsets
from regfit_core.tables.column_transforms import concatenate_columns
from regfit_core.tables.table import Table
from regfit_core.warning_records import WarningRecord

# exp overflows just above this.
_MAX_LOG = 709.0


@dataclass(slots=True)
class Scores:
    """A row that could not be scored is NaN, or None among labels; a warning gives the reason."""

    model: Model
    predictions: NDArray[Any]
    warnings: list[WarningRecord]
    probabilities: Floats | None = None
    lower: Floats | None = None
    upper: Floats | None = None

    def document(self) -> Document:
        """For orjson with OPT_SERIALIZE_NUMPY, which writes NaN as null."""
        predictions = self.predictions
        response: Document = {
            "model_id": self.model.id,
            "predictions": predictions.tolist() if predictions.dtype == object else predictions,
        }
        if self.probabilities is not None:
            response["probabilities"] = self.probabilities
            response["classes"] = self.model.classes
            response["positive"] = self.model.positive
        if self.lower is not None:
            response |= {"lower": self.lower, "upper": self.upper}
        response["warnings"] = self.warnings
        return response

    def columns(self) -> dict[str, NDArray[Any]]:
        columns = {"prediction": self.predictions}
        if self.probabilities is not None and self.probabilities.ndim == 1:
            columns["probability"] = self.probabilities
        elif self.probabilities is not None:
            for label, column in zip(self.model.classes, self.probabilities.T, strict=True):
                columns[f"probability_{label}"] = np.ascontiguousarray(column)
        if self.lower is not None and self.upper is not None:
            columns |= {"lower": self.lower, "upper": self.upper}
        return columns


def score_table(
    model: Model, table: Table, threshold: float | None = None, interval: float | None = None
) -> Scores:
    """Score a table whose first columns are the model's inputs, keeping its rows in order."""
    if threshold is not None:
        _check_threshold(model, threshold)
    variances = None
    if interval is not None:
        _check_interval(model, interval)
        variances = np.empty(table.row_count)
    scores, warnings = compute_linear_scores(model, table, variances)
    if model.classes:
        return _classify(model, scores, threshold, warnings)
    means = model.family.compute_means(scores)[0]
    if interval is None or variances is None:
        return Scores(model, means, warnings)
    margin = _compute_interval_margin(model, variances, interval)
    return Scores(model, means, warnings, lower=means - margin, upper=means + margin)


def score_tables(
    model: Model, tables: Sequence[Table], threshold: float | None
) -> list[Scores] | None:
    """Each table's scores, from one call. None if some table needs a warning or an error."""
    inputs = range(len(model.formats))
    columns = tuple([concatenate_columns([table.columns[i] for table in tables]) for i in inputs])
    try:
        combined = score_table(model, Table(columns, len(columns[0].values)), threshold)
    except InvalidInput:
        return None
    if combined.warnings:
        return None
    results, start, probabilities = [], 0, combined.probabilities
    for table in tables:
        rows = slice(start, start := start + table.row_count)
        table_probabilities = None if probabilities is None else probabilities[rows]
        results.append(
            Scores(model, combined.predictions[rows], list(table.warnings), table_probabilities)
        )
    return results


def read_offsets(model: Model, table: Table) -> Floats | None:
    if not (model.exposure or model.offset):
        return None
    columns = iter(table.columns[len(model.inputs) :])
    return compute_offsets(
        *(next(columns) if each else None for each in (model.exposure, model.offset))
    )


def encode_inputs(model: Model, table: Table) -> tuple[list[Floats], list[Codes]]:
    """The numeric inputs' values, and the categories' codes in the model's levels."""
    numbers = [table.columns[i].values for i in model.numeric_inputs]
    return numbers, [levels.encode(table.columns[i]) for i, levels in model.level_indexes.items()]


@np.errstate(over="ignore", invalid="ignore")
def compute_linear_scores(
    model: Model, table: Table, variances: Floats | None = None
) -> tuple[Floats, list[WarningRecord]]:
    """θᵀφ for every row, NaN where there is none. Fills `variances` with that of each score."""
    basis, coefficients, row_count = model.basis, model.coefficients, table.row_count
    numbers, codes = encode_inputs(model, table)
    needs_inspection = any(column.min(initial=0) < 0 for column in codes)
    scores = np.empty(
        (len(coefficients), row_count), order="F" if row_count <= MAX_BATCH_ROWS else "C"
    )
    step = basis.block_row_count if variances is None else get_block_row_count(basis.width)
    for start in range(0, row_count, step):
        rows = slice(start, start + step)
        needs_inspection |= basis.write_scores(scores[:, rows], coefficients, numbers, codes, rows)
        if variances is not None and model.covariance_root is not None:
            assert isinstance(basis, Basis)
            terms = basis.expand_rows(numbers, codes, rows)[model.free_terms]
            variances[rows] = np.square(model.covariance_root @ terms).sum(axis=0)
    if (offsets := read_offsets(model, table)) is not None:
        scores += offsets
    has_log_link = model.family.has_log_link
    if offsets is not None or has_log_link:
        needs_inspection |= not scores.max(initial=0) < (_MAX_LOG if has_log_link else np.inf)
    if not needs_inspection:
        return scores, list(table.warnings)

    warnings, unscored = inspect_rows(model, table)
    warnings += table.warnings
    overflowed = ~np.isfinite(scores).all(axis=0) | has_log_link & (scores[0] >= _MAX_LOG)
    overflowed &= ~unscored
    warnings += build_overflow_warnings(overflowed)
    scores[:, unscored | overflowed] = np.nan
    return scores, warnings


def _classify(
    model: Model, scores: Floats, threshold: float | None, warnings: list[WarningRecord]
) -> Scores:
    probabilities = model.family.compute_means(scores)
    if threshold is None:
        codes = links.predict_class_codes(scores)
    else:
        codes = (probabilities[0] >= threshold).view(np.int8)
    predictions = model.labels.take(codes)
    if warnings and (unscored := np.isnan(scores[0])).any():
        predictions = predictions.astype(object)
        predictions[unscored] = None
    per_row = probabilities[0] if len(probabilities) == 1 else np.ascontiguousarray(probabilities.T)
    return Scores(model, predictions, warnings, per_row)


def _compute_interval_margin(model: Model, variances: Floats, level: float) -> Floats:
    # SciPy takes a quarter of a second to load, and only intervals need it here.
    from scipy.special import stdtrit

    residual = model.residual
    assert residual is not None
    quantile = stdtrit(residual["degrees_of_freedom"], (1 + level) / 2)
    margin: Floats = quantile * np.sqrt(variances + residual["standard_deviation"] ** 2)
    margin[np.isinf(margin)] = np.nan
    return margin


def _check_threshold(model: Model, threshold: float) -> None:
    if len(model.classes) != 2:
        raise InvalidInput(
            "threshold_unavailable", "threshold needs a logistic model with two classes."
        )
    if not 0 <= threshold <= 1:
        raise InvalidInput("invalid_threshold", f"threshold is {threshold}; send 0 to 1.")


def _check_interval(model: Model, level: float) -> None:
    if model.covariance_root is None:
        raise InvalidInput(
            "interval_unavailable",
            "This model has no valid prediction intervals. They need a linear fit at λ = 0 and "
            "one given degree, with more rows than terms, no redundant terms and no imputed cells.",
        )
    if not 0 < level < 1:
        raise InvalidInput(
            "invalid_interval", f"interval is {level}; send a level between 0 and 1, such as 0.95."
        )
