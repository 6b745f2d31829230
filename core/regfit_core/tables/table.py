"""The in-memory representation of a table, whatever its source."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypedDict
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from regfit_core.specs.fit import Label
from regfit_core.warning_records import WarningRecord

if TYPE_CHECKING:
    import polars as pl

DAY_S = 86_400
ColumnType = Literal["number", "date", "category"]
# Where a column's name comes from: a header, a gap in one, a file without one, or a request.
# "declared" is a named column whose type the file or `column_types` states.
Origin = Literal["named", "blank", "headerless", "inline", "declared"]
MISSING_CODE = -1
# NFKC would do this too, but would also make one label of 10² and 102.
_FROM_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}


@dataclass(frozen=True, slots=True)
class ColumnFormat:
    """How a column was read for training. It settles what a short scoring file leaves open.

    A category has a `decimal` only if its labels are numbers, and a `date_order` only if they are
    dates. `literal_labels` are its levels that would otherwise be read as missing, such as NA.
    `whole` says that its decimal point was assumed: no number in it had a fraction.
    `century_start` is the first of the 100 years that a two-digit year can mean.
    `training_range` is the minimum and maximum of a model's input, and is not serialized.
    """

    name: str
    type: ColumnType
    decimal: str | None = None
    date_order: str | None = None
    missing_values: tuple[str | float, ...] = ()
    literal_labels: tuple[str, ...] = ()
    whole: bool = False
    encoding: str | None = None
    quote: str | None = None
    century_start: int | None = None
    case_sensitive: bool = False
    training_range: tuple[float, float] | None = None


Formats = tuple[ColumnFormat, ...]


class ColumnIssue(TypedDict):
    """An ambiguity in a column. It affects only a fit or a score that uses the column."""

    code: str
    message: str
    value: str | float


@dataclass(frozen=True, slots=True)
class UnparsedCells:
    """The text among a column's numbers or dates: row `rows[i]` holds `texts[codes[i]]`."""

    texts: tuple[str, ...]
    rows: NDArray[np.int32]
    codes: NDArray[np.int32]


# Column and Table never change, but freezing them would add a tenth to the time to score a row.
@dataclass(slots=True)
class Column:
    """Numbers and dates (days since 1970) are contiguous float64, with NaN for a missing cell.

    Categories are int32 indexes into `levels`, which are in sort order, or MISSING_CODE.
    `spellings` pairs numbers with the text they were given as, in case they become labels.
    `variants` lists the rows that spell their number differently, such as 1.10 beside 1.1.
    A long pass-through column has its cells in `verbatim`, and no `levels`.
    """

    format: ColumnFormat
    values: NDArray[Any]
    levels: tuple[Label, ...] = ()
    origin: Origin = "named"
    issues: tuple[ColumnIssue, ...] = ()
    unparsed: UnparsedCells | None = None
    spellings: tuple[tuple[float, str], ...] = ()
    variants: UnparsedCells | None = None
    verbatim: pl.Series | None = None

    @property
    def name(self) -> str:
        return self.format.name


@dataclass(slots=True)
class Table:
    columns: tuple[Column, ...]
    row_count: int
    warnings: tuple[WarningRecord, ...] = ()


def normalize_label(label: Label, case_sensitive: bool = False) -> str:
    """Labels with equal keys are the same level: "Yes " and "yes", or 1, 1.0 and "1"."""
    if isinstance(label, float) and label.is_integer():
        label = int(label)
    text = str(label)
    if not text.isascii():
        text = normalize("NFC", text).translate(_FROM_FULL_WIDTH)
    return " ".join((text if case_sensitive else text.casefold()).split())
