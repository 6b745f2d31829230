"""Parses dates as days since 1970. Times with a zone are converted to UTC."""

import re
from collections.abc import Sequence
from datetime import date
from itertools import pairwise

from regfit_core.tables.table import DAY_S

YEAR_DAYS = 365.2425
ORDERS = ("dmy", "mdy", "ymd")

_EPOCH = date(1970, 1, 1).toordinal()
_MAX_DATE_LENGTH = 100
_POSIX_CENTURY_START = 1969
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {"sept": 9} | {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), start=1)
    for spelling in (name, name[:3])
}
_FLAGS = re.IGNORECASE | re.ASCII
_TIME = re.compile(
    r"(?:T|,? +)(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?([ap]m)? ?"
    r"(?:Z|UTC|GMT)?(?:([+-])(\d\d?):?(\d\d)?(?: \([^()]*\))?)?$",
    _FLAGS,
)
_YEAR_DIGITS = re.compile(r"\d\d")
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ", _FLAGS)
_DIGITS = re.compile(r"(\d{4}|\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d?)", _FLAGS)
_YEAR_FIRST = re.compile(r"(?P<y>\d{4})(?:-(?=\d\d$)|年)(?P<m>\d\d?)(?:月(?:(?P<d>\d\d?)日)?)?")
_COMPACT = re.compile(
    r"((?:18|19|20)\d\d)(\d\d)(?:(\d\d)(?:T?(\d\d)(?:(\d\d)(\d\d)?)?Z?)?)?", _FLAGS
)
_DAY, _MONTH = r"(?P<d>\d\d?)(?:st|nd|rd|th|\.)?", r"(?P<m>[a-z]{3,9})\.?"
_MONTH_AND_YEAR = re.compile(rf"{_MONTH}(?:[-/]| ?')(?P<y>\d\d)(?P<d>)", _FLAGS)
_NAMED_MONTH = (
    _MONTH_AND_YEAR,
    re.compile(rf"{_DAY}[-/ ]?{_MONTH},?[-/ ]?(?P<y>\d{{4}}|\d\d)", _FLAGS),
    re.compile(rf"{_MONTH}[-/ ](?:{_DAY},?[-/ ])?(?P<y>\d{{4}})", _FLAGS),
)


def parse_date(text: str, order: str, century_start: int | None = None) -> float | None:
    """`order` matters only where the text itself does not say which part is which."""
    if len(text) > _MAX_DATE_LENGTH:
        return None
    if compact := _COMPACT.fullmatch(text):
        year, month, day, hour, minute, second = compact.groups("00")
        text = f"{year}-{month}-{day if compact[3] else 1} {hour}:{minute}:{second}"
    time = _TIME.search(text)
    parts = _split_date(text[: time.start()] if time else text, order)
    seconds = _parse_time(time) if time else 0.0
    if parts is None or seconds is None:
        return None
    year, month, day = parts
    if len(year) not in (2, 4) or len(day) > 2:
        return None
    start = century_start or _POSIX_CENTURY_START
    year_number = int(year) if len(year) == 4 else start + (int(year) - start) % 100
    month_number = int(month) if month.isdigit() else _MONTHS.get(month.lower(), 0)
    try:
        days = date(year_number, month_number, int(day)).toordinal() - _EPOCH
    except ValueError:
        return None
    return (days * DAY_S + seconds) / DAY_S


def is_date(text: str) -> bool:
    """Also with an invalid time, so that such a cell is reported and does not become a label."""
    if not _YEAR_DIGITS.search(text):
        return False
    day = _TIME.sub("", text) if len(text) <= _MAX_DATE_LENGTH else text
    return any(parse_date(day, order) is not None for order in ORDERS)


def get_today() -> float:
    return date.today().toordinal() - _EPOCH


def get_year(days: float) -> int:
    return date.fromordinal(min(max(int(days // 1) + _EPOCH, 1), date.max.toordinal())).year


def find_date_orders(
    texts: Sequence[str], known: str | None, training_range: Sequence[float] | None = None
) -> list[str]:
    """The orders that read the most texts. Empty if every text shows its own order."""
    matches = (m[0] for text in texts if (m := _DIGITS.match(text)) and len(m[1]) < 4)
    open_texts = list(dict.fromkeys(matches))
    if not open_texts:
        return []
    read = {
        order: [day for text in open_texts if (day := parse_date(text, order)) is not None]
        for order in ORDERS
    }
    orders = [order for order in ORDERS if len(read[order]) == max(map(len, read.values()))]
    if known in orders:
        return [known]
    # 02.01.2024 is never the first of February.
    if "dmy" in orders and all("." in text[:3] for text in open_texts):
        orders = [order for order in orders if order != "mdy"]
    *others, last = orders
    # After a point or a slash, a leading two-digit year is rare, so it needs evidence.
    is_rare = others and last == "ymd" and not any("-" in text[:3] for text in open_texts)
    if is_rare and not any(_is_more_regular(read[last], read[o], training_range) for o in others):
        return others
    return orders


def may_be_month_and_day(texts: Sequence[str]) -> bool:
    """Whether texts such as Jan-24 advance like days within a month, and not like months."""
    pairs = [(m["m"].lower(), int(m["y"])) for t in texts if (m := _MONTH_AND_YEAR.fullmatch(t))]
    if not pairs or not all(1 <= number <= 31 for _, number in pairs):
        return False
    months, numbers = map(set, zip(*pairs, strict=True))
    same_number = sum(a[1] == b[1] for a, b in pairwise(pairs))
    return len(numbers) > len(months) and 2 * same_number < len(pairs)


def _is_more_regular(
    days: list[float], other_days: list[float], training_range: Sequence[float] | None
) -> bool:
    """Whether `days` are sorted where `other_days` are not, or are closer or more recent."""
    if not days or max(days) > get_today() + YEAR_DAYS:
        return False
    is_sorted, other_is_sorted = (d in (sorted(d), sorted(d)[::-1]) for d in (days, other_days))
    if is_sorted != other_is_sorted and len(days) > 5:
        return is_sorted
    span, other_span = (
        max(each) - min(each)
        for each in ([*d, *(training_range or ())] for d in (days, other_days))
    )
    is_more_recent = max(days) > max(other_days) and 0 < span < 1.25 * other_span
    return span < 0.75 * other_span or is_more_recent


def _split_date(text: str, order: str) -> tuple[str, str, str] | None:
    if digits := _DIGITS.fullmatch(text):
        first, _, second, third = digits.groups()
        if len(first) == 4 or order == "ymd":
            return first, second, third
        return (third, second, first) if order == "dmy" else (third, first, second)
    text = _WEEKDAY.sub("", text)
    for pattern in (_YEAR_FIRST, *_NAMED_MONTH):
        if match := pattern.fullmatch(text):
            return match["y"], match["m"], match["d"] or "1"
    return None


def _parse_time(time: re.Match[str]) -> float | None:
    hour, minute, second, half, sign, zone_hours, zone_minutes = time.groups()
    hours, seconds = int(hour), float((second or "0").replace(",", "."))
    zone = int(zone_hours or 0) * 60 + int(zone_minutes or 0)
    max_hour = {"am": 12, "pm": 23}.get((half or "").lower(), 23 if int(minute) or seconds else 24)
    # Second 60 is a leap second.
    if hours > max_hour or seconds >= 61 or zone > 14 * 60:
        return None
    if max(int(minute), int(zone_minutes or 0)) > 59:
        return None
    if half:
        hours = hours % 12 + 12 * (half.lower() == "pm")
    return (hours * 60 + int(minute) + (zone if sign == "-" else -zone)) * 60 + seconds
