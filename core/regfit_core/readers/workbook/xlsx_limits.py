"""Checks an xlsx workbook against the limits before calamine allocates its full grid."""

import re
import zipfile
from xml.parsers import expat

from regfit_core.limits import Limits
from regfit_core.tables.size_limits import check_density, check_shape, check_unpacked_size

_REFERENCE = re.compile(r"([A-Za-z]*)(\d*)")


def check_workbook(archive: zipfile.ZipFile, limits: Limits) -> None:
    shared: list[int] = []
    texts_first = sorted(archive.infolist(), key=lambda m: "shared" not in m.filename.lower())
    for member in texts_first:
        if member.filename.lower().endswith(".xml"):
            parser = expat.ParserCreate()
            extent = _SheetScanner(limits, shared)
            parser.StartElementHandler = extent.visit
            parser.CharacterDataHandler = extent.read
            with archive.open(member) as file:
                parser.ParseFile(file)
            check_density(extent.rows * extent.columns, extent.filled)


class _SheetScanner:
    """Measures the rows and columns that a sheet's values span, ignoring its declared size."""

    def __init__(self, limits: Limits, shared: list[int]) -> None:
        self.limits = limits
        self.shared = shared  # the length of each text that cells refer to by number
        self.in_texts = self.refers = False
        self.text_length = 0
        self.row = self.column = self.rows = self.columns = self.filled = 0

    def visit(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        if tag == "row":
            self.row, self.column = int(attributes.get("r", self.row + 1)), 0
        elif tag == "c":
            self.column += 1
            self.refers = attributes.get("t") == "s"
            if reference := _REFERENCE.fullmatch(attributes.get("r", "?")[:20]):
                self.row, self.column = int(reference[2] or self.row), 0
                for letter in reference[1].upper():
                    self.column = 26 * self.column + ord(letter) - ord("A") + 1
        elif tag == "sst":
            self.in_texts = True
            check_shape(int(attributes.get("uniqueCount", 0)), 1, self.limits)
        elif tag == "si":
            self.shared.append(0)
        elif tag in ("v", "is"):
            self.filled += 1
            if self.row > self.rows or self.column > self.columns:
                self.rows, self.columns = max(self.rows, self.row), max(self.columns, self.column)
                check_shape(self.rows, self.columns, self.limits)

    def read(self, text: str) -> None:
        if self.in_texts and self.shared:
            self.shared[-1] += len(text)
        elif self.refers and text.isdecimal() and int(text) < len(self.shared):
            self.text_length += self.shared[int(text)]
            check_unpacked_size(self.text_length, self.limits)
