"""Text in any encoding, as UTF-8."""

import codecs
from typing import NamedTuple

import chardet

from regfit_core.errors import InvalidInput
from regfit_core.tables.message_format import format_value
from regfit_core.warning_records import WarningRecord, create_warning

_BLOCK_BYTES = 2**20
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# With more candidates, Western text is detected as Central European or Cyrillic.
_LEGACY = ("cp1252", "gb18030", "big5")
# chardet scores digits as evidence of Big5, so the more common encodings get a higher prior.
_PRIORS: dict[str | None, float] = {"cp1252": 6, "gb18030": 1.5}


class DecodedText(NamedTuple):
    """`legacy_encoding` is None for ASCII and the Unicode encodings, which identify themselves."""

    utf8: bytes
    legacy_encoding: str | None
    warnings: list[WarningRecord]


def decode_text(data: bytes, declared: str | None, trained: str | None = None) -> DecodedText:
    """`declared` always applies; `trained`, a model's encoding, unless `data` is Unicode."""
    if declared is None and data.isascii() and b"\0" not in data:
        return DecodedText(data, None, [])
    if declared is None and len(data) > _BLOCK_BYTES and _is_utf8(data):
        return DecodedText(data.removeprefix(codecs.BOM_UTF8), None, [])
    encoding = declared or _detect_encoding(data, trained)
    try:
        utf8 = data.decode(encoding).lstrip("\ufeff").encode()
    except LookupError, ValueError:
        utf8 = None
    if utf8 is None or b"\0" in utf8:
        line_number = utf8 and utf8.count(b"\n", 0, utf8.index(b"\0")) + 1
        cause = f": line {line_number} has a NUL character" if utf8 else ""
        raise InvalidInput(
            "unreadable_file",
            f"The file is not text in the encoding {format_value(encoding)}{cause}. Send CSV, "
            "TSV, aligned text, a workbook, Parquet, Arrow or JSON, or set `encoding`, such as "
            "cp1252.",
        )
    legacy = get_legacy_encoding(encoding)
    message = f"The text was read as {legacy}. If letters look wrong, set `encoding`."
    is_guess = legacy and not (declared or trained)
    return DecodedText(
        utf8, legacy, [create_warning("encoding_guessed", message)] if is_guess else []
    )


def get_legacy_encoding(encoding: str | None) -> str | None:
    """The codec's canonical name, unless it is unknown, ASCII or Unicode."""
    try:
        name = codecs.lookup(encoding or "ascii").name
    except LookupError, ValueError:
        return None
    return None if name.startswith(("ascii", "utf")) else name


def _is_utf8(data: bytes) -> bool:
    """In blocks, because the decoded text takes up to four times the memory of `data`."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        for start in range(0, len(data), _BLOCK_BYTES):
            decoder.decode(data[start : start + _BLOCK_BYTES])
        decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        return False
    return b"\0" not in data


def _detect_encoding(data: bytes, trained: str | None) -> str:
    candidates = chardet.detect_all(
        data,
        ignore_threshold=True,
        max_bytes=len(data),
        include_encodings=(*_UNICODE, *_LEGACY),
        compat_names=False,
    )
    best = max(candidates, key=lambda c: c["confidence"] * _PRIORS.get(c["encoding"], 1))
    detected = best["encoding"] or "utf-8"
    return trained if trained and get_legacy_encoding(detected) else detected
