"""The accepted data sources. Uploading a file imports neither NumPy nor polars."""

import io
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

from regfit.data.upload import Upload
from regfit_core.specs.reading import ReadOptions

# A list, a NumPy array, a pandas or polars frame or series, a dict of columns, a path or an open
# binary file. An explicit union would make users' type checkers require all those libraries.
type Data = Any

DEFAULT_READING = ReadOptions()


def open_file(data: Data) -> Upload | None:
    """Returns None for in-memory data."""
    if isinstance(data, Upload):
        return data
    if isinstance(data, str | os.PathLike):
        return Upload(Path(data).expanduser())
    if isinstance(data, io.TextIOBase):
        raise TypeError("Open the file in binary mode, or pass its path.")
    return Upload(data) if hasattr(data, "read") else None


def to_upload(table: Data) -> Upload:
    """Returns a file unchanged, and in-memory data as an Arrow stream."""
    if (file := open_file(table)) is not None:
        return file
    from regfit.data import conversion

    return conversion.to_arrow(conversion.convert_columns(conversion.extract_columns(table)[0]))


def to_query(options: ReadOptions) -> dict[str, Any]:
    defaults = asdict(DEFAULT_READING)
    return {name: value for name, value in asdict(options).items() if value != defaults[name]}
