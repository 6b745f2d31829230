"""Formats values for error messages and warnings."""

import json
from collections.abc import Collection, Iterator, Sequence
from difflib import get_close_matches
from typing import Any

_MAX_VALUE_LENGTH = 60
_MAX_LIST_LENGTH = 8
# A less similar name is suggested only if one contains the other.
_MIN_TYPO_SIMILARITY = 0.66


def format_value(value: object) -> str:
    """A cell or a name as JSON, truncated."""
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        value = int(value)
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= _MAX_VALUE_LENGTH else text[:_MAX_VALUE_LENGTH] + "…"


def format_list(values: Sequence[object]) -> str:
    text = ", ".join(format_value(value) for value in values[:_MAX_LIST_LENGTH])
    more = len(values) - _MAX_LIST_LENGTH
    return f"{text} and {more:,} more" if more > 0 else text


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_row_number(index: int) -> str:
    return f"row {index + 1}"


def suggest_name(name: str, names: Collection[str], noun: str = "columns") -> str:
    """The sentence that follows an unknown `name`: the closest of `names`, or a list of them."""
    candidates = {each[:_MAX_VALUE_LENGTH].lower(): each for each in names}
    text = name[:_MAX_VALUE_LENGTH].lower()
    closest = get_close_matches(text, candidates, n=1, cutoff=_MIN_TYPO_SIMILARITY) or [
        each for each in get_close_matches(text, candidates) if each in text or text in each
    ]
    if closest:
        return f"Did you mean {format_value(candidates[closest[0]])}?"
    return f"The {noun} are {format_list(list(names))}." if names else f"There are no {noun}."


def flatten_errors(messages: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """The path and text of each of marshmallow's nested `messages`."""
    if isinstance(messages, dict):
        for key, nested in messages.items():
            yield from flatten_errors(nested, f"{path}.{key!s:.80}" if path else f"{key!s:.80}")
    else:
        yield path, " ".join(map(str, messages))
