"""JSON files: records, one record a line, pandas' orientations, or any of the inline forms."""

import json
import re
from typing import Any

from regfit_core.errors import TooLarge
from regfit_core.limits import get_setting_name
from regfit_core.parsing.inline_data import split_columns
from regfit_core.readers.common.raw_table import (
    RawTable,
    ReadRequest,
    build_no_rows_error,
    build_unreadable_error,
)
from regfit_core.readers.isolation import MAX_JSON_MEMORY_BYTES
from regfit_core.subprocess_executor import limit_memory

# A CSV may begin with a bracket too, as in "[mm],[kg]".
_JSON_START = re.compile(
    rb'\s*(\{\s*["}]|\[\s*([\[{"\]]|(-?\d[\d.eE+-]*|null|true|false)\s*[,\]]))'
)
_COMMENT_LINES = re.compile(rb"(?:\s*+(?://|#|```)[^\n]*+\n)++")
_SPACE = re.compile(r"\s*")


def find_json(data: bytes) -> bytes | None:
    """The JSON after any comment lines, which become empty to keep the line numbers."""
    start = comments.end() if (comments := _COMMENT_LINES.match(data)) else 0
    return (
        b"\n" * data.count(b"\n", 0, start) + data[start:]
        if _JSON_START.match(data, start)
        else None
    )


def read_json(data: bytes, request: ReadRequest) -> RawTable:
    if len(data) > request.limits.json_bytes:
        raise TooLarge(
            "json_too_large",
            f"The JSON is over {request.limits.json_bytes:,} bytes "
            f"({get_setting_name('json_bytes')}). Send a table this large as CSV, Parquet or "
            "Arrow.",
        )
    limit_memory(MAX_JSON_MEMORY_BYTES)
    documents = _parse_documents(data.decode())
    categorical = set()
    match documents:
        case [{"columns": [*labels], "data": [[*_], *_] as rows}]:  # orient="split"
            _, columns = split_columns(rows, request.limits, "the JSON")
            if len(labels) != len(columns):
                cause = f'"columns" has {len(labels)} names, but a row has {len(columns)} values'
                raise build_unreadable_error("JSON", cause)
            return RawTable(list(map(_format_label, labels)), [*columns])
        case [{"columns": [_, *_], "data": []} | {"schema": {"fields": _}, "data": []}]:
            raise build_no_rows_error()
        case [{"schema": {"fields": [*fields]}, "data": [*_]}]:  # orient="table"
            for field in fields:
                match field:
                    case {"name": name, "constraints": {"enum": _}}:
                        categorical.add(str(name))
    table = _unwrap_table(documents[0]) if len(documents) == 1 else documents
    names, columns = split_columns(table, request.limits, "the JSON")
    records = table if names and isinstance(table, list) else None
    return RawTable(names, [*columns], records=records, categorical=categorical)


def _format_label(label: Any) -> str:
    """A column of a MultiIndex has one label for each level."""
    parts = label if isinstance(label, list) else [label]
    return " ".join(str(part) for part in parts if part is not None)


def _parse_documents(text: str) -> list[Any]:
    """Python's own parser, because files that Python wrote have NaN for a missing number."""
    decoder = json.JSONDecoder(parse_constant=lambda word: None if word == "NaN" else word)
    documents, position = [], 0
    try:
        while (gap := _SPACE.match(text, position)) and gap.end() < len(text):
            document, position = decoder.raw_decode(text, gap.end())
            documents.append(document)
        # Half of a surrogate pair can be spelled in JSON, but is no text and cannot be stored.
        if "\\ud" in text or "\\uD" in text:
            json.dumps(documents, ensure_ascii=False).encode()
    except RecursionError:
        raise build_unreadable_error("JSON", "it is nested too deeply for a table") from None
    except ValueError as error:
        raise build_unreadable_error("JSON", error) from None
    return documents


def _unwrap_table(document: Any) -> Any:
    """The table inside {"data": [records]}, or inside what pandas writes by default."""
    if not isinstance(document, dict):
        return document
    values = list(document.values())
    tables = [v for v in values if isinstance(v, list) and v and isinstance(v[0], dict)]
    if len(tables) == 1:
        return tables[0]
    if values and all(isinstance(v, dict) and list(v) == list(values[0]) for v in values):
        by_row = all(key.isdecimal() for key in document) and not all(map(str.isdecimal, values[0]))
        return values if by_row else {name: list(v.values()) for name, v in document.items()}
    return document
