"""The options that settle what a file leaves ambiguous."""

from dataclasses import dataclass
from typing import Literal

from regfit_core.specs.options import declare_option


@dataclass(frozen=True)
class ReadOptions:
    """Each field is a query option of the same name. None means: work it out from the file."""

    separator: str | None = declare_option(
        None, "The character between cells, or `tab`, or `space` for aligned text."
    )
    quote: str | None = declare_option(None, "The character that encloses a cell, or `none`.")
    decimal: Literal[".", ","] | None = declare_option(
        None, "The decimal mark: a point or a comma."
    )
    date_order: Literal["dmy", "mdy", "ymd"] | None = declare_option(
        None, "The order of day, month and year, as in 01/02/2024."
    )
    encoding: str | None = declare_option(None, "The text encoding, such as cp1252 or gb18030.")
    header: bool | None = declare_option(None, "Whether the table's first row names the columns.")
    skip_rows: int | None = declare_option(
        None, "How many lines stand above the table.", minimum=0, maximum=2**31
    )
    max_rows: int | None = declare_option(
        None, "How many rows of data to read. The rest is ignored.", minimum=1, maximum=2**31
    )
    sheet: str | None = declare_option(
        None, "The worksheet, or the file in a zip archive, to read."
    )
    missing_values: tuple[str, ...] = declare_option(
        (), "A further word or number that means missing. Repeatable."
    )
    literal_labels: tuple[str, ...] = declare_option(
        (), "A label that only looks missing, such as NA. Repeatable."
    )
    column_types: tuple[str, ...] = declare_option(
        (), "A column's type: name:category, name:number or name:date. Repeatable."
    )
    case_sensitive: bool | None = declare_option(
        None, "Whether labels that differ in letter case are distinct."
    )
    as_inline: bool = declare_option(
        False, "Take an Arrow file's cells as given, like inline JSON.", is_internal=True
    )
