"""Jinja filters that format numbers, times and messages."""

import re
from datetime import UTC, date, datetime, timedelta

from markupsafe import Markup, escape

from regfit_core.model.description import format_basis, format_validation, has_single_lambda
from regfit_core.model.model import Document
from regfit_core.tables.message_format import format_count
from regfit_service.rendering import labels

_UNITS = (("day", 86_400), ("hour", 3_600), ("minute", 60))
_INLINE_CODE = re.compile(r"`([^`]+)`")


def format_number(value: float | None) -> str:
    return "–" if value is None else labels.format_number(value)


def format_cell(value: float, column_type: str, digits: int = 10) -> str:
    """Formats a value of a number or date column as a form field accepts it."""
    if column_type == "date" and 1 <= (day := _to_ordinal(value)) <= date.max.toordinal():
        return date.fromordinal(day).isoformat()
    return f"{value:.0f}" if 10**digits <= abs(value) < 1e15 else f"{value:.{digits}g}"


def format_age(timestamp: str) -> str:
    seconds = (datetime.now(UTC) - datetime.fromisoformat(timestamp)).total_seconds()
    for unit, unit_seconds in _UNITS:
        if seconds >= unit_seconds:
            return f"{format_count(int(seconds // unit_seconds), unit)} ago"
    return "just now"


def format_duration(job: Document) -> str:
    if not (job["started_at"] and job["finished_at"]):
        return "–"
    elapsed = datetime.fromisoformat(job["finished_at"]) - datetime.fromisoformat(job["started_at"])
    seconds = elapsed.total_seconds()
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 60 else str(timedelta(seconds=round(seconds)))


def format_message(text: str) -> Markup:
    """The API's messages put option names between backticks."""
    return Markup(_INLINE_CODE.sub(r"<code>\1</code>", str(escape(text))))


def _to_ordinal(days_since_1970: float) -> int:
    return date(1970, 1, 1).toordinal() + int(days_since_1970 // 1)


FILTERS = (
    format_number,
    format_cell,
    format_count,
    format_age,
    format_duration,
    format_message,
    format_basis,
    format_validation,
    has_single_lambda,
)
