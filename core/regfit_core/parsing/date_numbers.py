"""Numbers that stand for dates: 20240102, days since 1970, spreadsheet serials and Unix times."""

import numpy as np
from numpy.typing import NDArray

from regfit_core.errors import InvalidInput
from regfit_core.parsing.missing import parse_missing_numbers
from regfit_core.parsing.tokens.dates import YEAR_DAYS, get_today, parse_date
from regfit_core.tables.message_format import format_value
from regfit_core.tables.table import DAY_S, ColumnFormat

_SERIAL_OF_1970 = 25_569
# For each magnitude of a Unix time, from nanoseconds to seconds, its ticks in a day.
_TICKS_PER_DAY = {1e17: 1e9 * DAY_S, 1e14: 1e6 * DAY_S, 1e11: 1e3 * DAY_S, 1e6: DAY_S}
_MAX_DISTANCE_DAYS = 40 * YEAR_DAYS


def parse_compact_date(number: float) -> float | None:
    """yyyymm or yyyymmdd, optionally with hours, minutes and seconds."""
    is_candidate = 180_001 <= number < 1e14 and number.is_integer()
    return parse_date(str(int(number)), "ymd") if is_candidate else None


def convert_to_days(
    numbers: NDArray[np.float64], format_: ColumnFormat, prefer_serial: bool = False
) -> NDArray[np.float64]:
    """Days since 1970, in the unit that puts `numbers` nearest to `format_.training_range`."""
    numbers = np.where(
        np.isin(numbers, parse_missing_numbers(format_.missing_values)), np.nan, numbers
    )
    present = numbers[~np.isnan(numbers)]
    if not len(present):
        return numbers
    if parse_compact_date(float(present[0])) is not None:
        distinct, inverse = np.unique(numbers, return_inverse=True)
        days: NDArray[np.float64] = np.array([*map(parse_compact_date, distinct.tolist())], float)
        days = days[inverse]
        if np.count_nonzero(~np.isnan(days)) == len(present):
            return days

    low, high = format_.training_range or (get_today() - _MAX_DISTANCE_DAYS, get_today())
    extremes = np.array([present.min(), present.max()])
    ticks = next((t for size, t in _TICKS_PER_DAY.items() if np.abs(extremes).max() >= size), 1)
    offsets = [0] if ticks > 1 else [_SERIAL_OF_1970, 0] if prefer_serial else [0, _SERIAL_OF_1970]
    readings = (extremes / ticks - offset for offset in offsets)
    distances = [max(low - first, last - high, 0) for first, last in readings]
    if min(distances) > _MAX_DISTANCE_DAYS or (distances == [0, 0] and not prefer_serial):
        raise InvalidInput(
            "ambiguous_date",
            f"Column {format_value(format_.name)} holds dates, but has the number "
            f"{format_value(float(present[0]))}, whose unit is unclear. Write it as "
            "year-month-day, or list it in `missing_values` if it means missing.",
        )
    return numbers / ticks - offsets[int(np.argmin(distances))]
