"""Text formatting for plot labels."""

import unicodedata

from regfit_core.model.model import Document


def sanitize_label(value: object, width: int = 44) -> str:
    """Returns one printable line of at most `width` columns. XML forbids control characters."""
    text = "".join(char if char.isprintable() else " " for char in str(value)[: 2 * width])
    used_width = 0
    for end, character in enumerate(text):
        used_width += 2 if unicodedata.east_asian_width(character) in "WF" else 1
        if used_width > width:
            return f"{text[: end - 1]}…"
    return text


def format_number(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e7 else f"{value:.4g}"


def format_statistics(fit: Document, loss: str) -> list[str]:
    """Formats ‖θ‖ and the cross-validated loss of a plot or a candidate, if present."""
    values = {"‖θ‖ =": fit["norm_theta"], loss: fit["cv_loss"]}
    return [f"{name} {format_number(value)}" for name, value in values.items() if value is not None]
