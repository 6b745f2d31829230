"""Phrases that describe a model's document, shared by the plots, the console and the CLI."""

from collections.abc import Mapping
from typing import Any

from regfit_core.tables.message_format import format_count

type Fields = Mapping[str, Any]


def format_basis(fit: Fields) -> str:
    """`fit` is a model, a model summary, a candidate or a plot."""
    return "spline" if fit.get("basis") == "spline" else f"degree {fit['degree']}"


def has_single_lambda(model: Fields) -> bool:
    """False if the smooths differ in λ. The model's `lambda` is then their median."""
    return len({smooth["lambda"] for smooth in model.get("smooths") or ()}) <= 1


def format_validation(model: Fields) -> str:
    """For a model with `metrics.cv`. Export format 1 has `folds`, but no `validation`."""
    validation = model.get("validation") or {"method": "shuffled", "folds": model["folds"]}
    folds, column = validation["folds"], validation.get("column")
    suffix = f" by {column}" if column else ""
    if validation["method"] == "time":
        return f"forward validation in time{suffix}, {format_count(folds, 'fold')}"
    scheme = f"{folds}-fold cross-validation" if folds > 1 else "one held-out fold"
    return f"{scheme}, grouped{suffix}" if validation["method"] == "grouped" else scheme
