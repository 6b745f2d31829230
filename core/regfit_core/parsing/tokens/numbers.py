"""Parses numbers such as 1,234.5, 1.234,5, 1 234, $12, 12 %, (12) and −12."""

import math
import re
from collections import Counter
from collections.abc import Iterable

_MAX_NUMBER_LENGTH = 400
_DECISIVE_VOTE_MARGIN = 30
CURRENCY = "$€£¥₹₩₽￥"
_SPACES = " \u00a0\u202f\u2009"
GROUPING = f"{_SPACES}'’"
_DECORATED = re.compile(
    rf"(\()?([+-]?)(?:(?:US|R)?[{CURRENCY}]\s?)?([+-]?)([0-9.,].*?)(-?)"
    rf"\s?(?:[{CURRENCY}]|(%))?(\))?"
)


def _compile_pattern(mark: str, other: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{other}{GROUPING}]\d{{3}})+"
    lakhs = rf"[1-9]\d?(?:[{other}]\d\d)+[{other}]\d{{3}}" if mark == "." else grouped
    return re.compile(
        rf"[+-]?(?:(?:\d+|{grouped}|{lakhs})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?",
        re.ASCII,
    )


PATTERNS = {".": _compile_pattern(".", ","), ",": _compile_pattern(",", ".")}
_TO_PLAIN = {
    ".": str.maketrans("", "", f",{GROUPING}"),
    ",": str.maketrans(",", ".", f".{GROUPING}"),
}
_TO_ASCII = str.maketrans("−–－＋．，％０１２３４５６７８９", "---+.,%0123456789")
_SIMPLE_NUMBER = re.compile(r"-?[0-9]{1,30}(?:\.[0-9]{1,30})?")
_UNAMBIGUOUS_DECIMAL = re.compile(r"-?[0-9]{1,30}\.(?:[0-9]{1,2}|[0-9]{4,30})")
_FORTRAN_EXPONENT = re.compile(r"([.,]\d*)[dD](?=[+-]?\d+$)")
_AMBIGUOUS_GROUP = re.compile(r"\D*[1-9]\d{0,2}([.,])\d{3}\D*")


def parse_number(text: str, mark: str = ".") -> float | None:
    """The finite number that stripped `text` spells with this decimal mark, correctly rounded."""
    if len(text) > _MAX_NUMBER_LENGTH:
        return None
    if PATTERNS[mark].fullmatch(text):
        value = float(text.translate(_TO_PLAIN[mark]))
        return value if math.isfinite(value) else None
    match = _DECORATED.fullmatch(_FORTRAN_EXPONENT.sub(r"\1e", text.translate(_TO_ASCII)))
    if not match:
        return None
    opened, sign, late_sign, digits, last_sign, percent, closed = match.groups()
    signs = sign + late_sign + last_sign + ("-" if opened else "")
    if bool(opened) != bool(closed) or len(signs) > 1 or not PATTERNS[mark].fullmatch(digits):
        return None
    try:
        value = float(signs + digits.translate(_TO_PLAIN[mark]) + ("e-2" if percent else ""))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def is_number(text: str) -> bool:
    if _SIMPLE_NUMBER.fullmatch(text):
        return True
    return parse_number(text, ".") is not None or parse_number(text, ",") is not None


def is_zero_padded(text: str) -> bool:
    """Like 007, which is more likely a code than a quantity."""
    return text.startswith("0") and text[1:].isdigit()


def detect_decimal_mark(texts: Iterable[str]) -> str | None:
    """The decimal mark of the majority of the first unambiguous texts."""
    votes: Counter[str] = Counter()
    for text in texts:
        if "." in text or "," in text:
            is_plain = bool(_UNAMBIGUOUS_DECIMAL.fullmatch(text))
            with_point = is_plain or parse_number(text, ".") is not None
            if is_plain or with_point != (parse_number(text, ",") is not None):
                votes["." if with_point else ","] += 1
                if abs(votes["."] - votes[","]) == _DECISIVE_VOTE_MARGIN:
                    break
    return votes.most_common(1)[0][0] if votes else None


def find_ambiguous_mark(text: str) -> str | None:
    """The mark in a number such as 1.234, where it may as well separate thousands."""
    match = _AMBIGUOUS_GROUP.fullmatch(text)
    return match[1] if match and is_number(text) else None
