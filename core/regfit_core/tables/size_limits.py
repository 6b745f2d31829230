"""Checks a table's size against the limits."""

from regfit_core.errors import TooLarge
from regfit_core.limits import Limits, get_setting_name

_MIN_CHECKED_CELLS = 2_000_000
_MAX_CELLS_PER_VALUE = 50


def check_shape(rows: int, columns: int, limits: Limits) -> None:
    if columns > limits.columns:
        raise TooLarge(
            "too_many_columns",
            f"The table has more than {limits.columns:,} columns ({get_setting_name('columns')}). "
            "Send only the columns that the model needs.",
        )
    if rows * columns > limits.cells:
        raise TooLarge(
            "too_many_cells",
            f"The table has more than {limits.cells:,} cells ({get_setting_name('cells')}). "
            "Send fewer rows or columns.",
        )


def check_unpacked_size(size: int, limits: Limits) -> None:
    if size > limits.upload_bytes:
        raise TooLarge(
            "file_too_large",
            f"The file unpacks to more than {limits.upload_bytes:,} bytes "
            f"({get_setting_name('upload_bytes')}). Send fewer rows or columns.",
        )


def check_density(cells: int, filled: int) -> None:
    """Rejects a very sparse table, which would take the memory of a dense one."""
    if cells > _MIN_CHECKED_CELLS + _MAX_CELLS_PER_VALUE * filled:
        raise TooLarge(
            "too_many_cells",
            f"The table spans {cells:,} cells, nearly all of them empty. "
            "Delete what lies far outside the data, and the empty rows.",
        )
