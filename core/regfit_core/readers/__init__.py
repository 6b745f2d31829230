"""Reads table files. polars is imported on first use."""

from pathlib import Path

from regfit_core.limits import Limits
from regfit_core.readers.isolation import read_isolated
from regfit_core.specs.reading import ReadOptions
from regfit_core.tables.table import Table


def read_table(source: bytes | Path, options: ReadOptions, limits: Limits) -> Table:
    """Reads a file of any supported format, which is detected from its content."""
    from regfit_core.readers.table_builder import read_for_training

    return read_isolated(read_for_training, source, options, limits)
