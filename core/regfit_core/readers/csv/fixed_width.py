"""Converts space-aligned text to tab-separated text."""

import re
from collections import Counter
from functools import partial

from regfit_core.parsing.tokens.token_types import is_value

_ANY_GAP = re.compile(rb"[ \t]+")
_WIDE_GAP = re.compile(rb"[ \t]{2,}|\t")


def convert_to_tabs(data: bytes, sample: list[str], quote: str | None) -> bytes:
    """Cells end at any space if that gives even rows, else at wide gaps, else by position."""
    split = partial(_split_line, quote=(quote or "\0").encode())
    lines = [line.rstrip().encode() for line in sample if line.strip()]
    # NumPy writes its header as a comment. Other comments remain single cells.
    if data.startswith(b"# ") and len(lines) > 1:
        names, cells = split(lines[0][2:], _ANY_GAP), split(lines[1], _ANY_GAP)
        if len(names) == len(cells) and any(is_value(cell.decode()) for cell in cells):
            data, lines[0] = data[2:], lines[0][2:]
    lines = [line for line in lines if not _is_comment(line)] or lines
    narrow, wide = ([split(line, gap) for line in lines] for gap in (_ANY_GAP, _WIDE_GAP))
    widths = Counter(map(len, wide[len(wide) // 2 :]))
    start = next(index for index, row in enumerate(wide) if len(row) >= min(widths))
    has_joined_values = any(_are_values(cell.split()) for row in wide[-20:] for cell in row[:50])
    if len({len(row) for row in wide[start:]}) == 1 and min(widths) > 1 and not has_joined_values:
        gap = _WIDE_GAP
        # A header may have single spaces where the rows have wide gaps.
        above = lines[start - 1] if start else b""
        has_values = any(is_value(cell.decode()) for cell in wide[start])
        if has_values and len(split(above, _ANY_GAP)) == len(wide[start]):
            data = data.replace(above, b"\t".join(split(above, _ANY_GAP)), 1)
    elif len({len(row) for row in narrow[len(narrow) // 2 :] + narrow[start + 1 :]}) > 1 and (
        cuts := _find_column_boundaries([line.decode() for line in lines[start:]])
    ):
        return _split_at_boundaries(data, cuts, start)
    else:
        gap = _ANY_GAP
    return b"\n".join(b"\t".join(split(line, gap)) for line in data.split(b"\n"))


def _is_comment(line: bytes) -> bool:
    return line.startswith(b"# ") and not line.startswith(b"#  ")


def _split_line(line: bytes, gap: re.Pattern[bytes], quote: bytes) -> list[bytes]:
    if _is_comment(line):
        return [line.replace(b"\t", b" ").strip()]
    if quote not in line:
        return line.split() if gap is _ANY_GAP else gap.split(line.strip())
    parts = re.split(rb"(%b[^%b]*%b)" % ((re.escape(quote),) * 3), line.strip())
    parts[::2] = [gap.sub(b"\0", part) for part in parts[::2]]
    return b"".join(parts).split(b"\0")


def _are_values(parts: list[bytes]) -> bool:
    return len(parts) > 1 and all(is_value(part.decode()) for part in parts)


def _find_column_boundaries(lines: list[str]) -> list[int]:
    """The positions that are blank in every line and come just before one that is not."""
    occupied = {position for line in lines for position, char in enumerate(line) if char != " "}
    return sorted(position - 1 for position in occupied if position - 1 not in occupied)[1:]


def _split_at_boundaries(data: bytes, cuts: list[int], titles: int) -> bytes:
    """A line that crosses a boundary is split at its spaces, and rejected later if ragged."""
    rows = []
    for line in data.decode().split("\n"):
        if _is_comment(line.encode()):
            rows.append(line.strip())
        elif titles and line.strip():
            titles -= 1
            rows.append(line.strip())
        elif any(line[cut : cut + 1].strip() for cut in cuts) or not line.strip():
            rows.append("\t".join(line.split()))
        else:
            spans = zip([0, *cuts], [*cuts, len(line)], strict=True)
            rows.append("\t".join(line[begin:end].strip() for begin, end in spans))
    return "\n".join(rows).encode()
