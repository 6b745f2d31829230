"""The column types that a file's schema or the option `column_types` declares."""

from typing import cast, get_args

from regfit_core.errors import InvalidInput
from regfit_core.readers.common.raw_table import RawTable
from regfit_core.specs.reading import ReadOptions
from regfit_core.tables.message_format import format_value, suggest_name
from regfit_core.tables.table import ColumnType, normalize_label


def get_declared_types(
    raw: RawTable, names: list[str], options: ReadOptions
) -> dict[str, ColumnType]:
    """By name in `names`, the table's distinct column names. The option overrides the schema."""
    declared: dict[str, ColumnType] = {
        name: "category"
        for name, written in zip(names, raw.names or names, strict=True)
        if written in raw.categorical
    }
    by_key = {normalize_label(name): name for name in names} if options.column_types else {}
    for entry in options.column_types:
        name, _, type_ = entry.rpartition(":")
        if not name or type_ not in get_args(ColumnType):
            raise InvalidInput(
                "invalid_option",
                f"`column_types` has {format_value(entry)}. Write name:category, name:number or "
                "name:date, and repeat the option for each column.",
            )
        if normalize_label(name) not in by_key:
            raise InvalidInput(
                "unknown_column",
                f"`column_types` names {format_value(name)}, which is not a column. "
                + suggest_name(name, names),
            )
        declared[name if name in names else by_key[normalize_label(name)]] = cast(ColumnType, type_)
    return declared
