"""Rejects files of known formats that have no reader, and names the format."""

import re
import zipfile
from typing import NoReturn

from regfit_core.errors import InvalidInput

# No pattern may match a table's header, such as BMI, ORCID, @type, <5 or <DATE>.
_BINARY_FORMATS = {
    "a PDF": rb"%PDF-",
    "a PNG image": rb"\x89PNG",
    "a JPEG image": rb"\xff\xd8\xff",
    "a GIF image": rb"GIF8[79]a.{0,8}[\0-\x08\x80-\xff]",
    "a TIFF image": rb"II\*\0[^\0]?[^\0]?\0\0|II\*\0\x08|MM\0\*",
    "a BMP image": rb"BM.{4}\0{4}",
    "a WebP image": rb"RIFF.{4}WEBP",
    "a WAV or AVI file": rb"RIFF.{4}(WAVEfmt|AVI LIST)",
    "an MP4, HEIC or AVIF file": rb"\0\0\0.ftyp",
    "an RTF document": rb"\{\\rtf",
    "an SQLite database": rb"SQLite format 3\0",
    "a DuckDB database": rb".{8}DUCK.\0\0",
    "an Access database": rb"\0\x01\0\0Standard (Jet|ACE)",
    "a Python pickle": rb"\x80[\x02-\x05]|\([dl]p0\n|c(copy_reg|(numpy|pandas)\.[\w.]+)\n\w+\np0\n",
    "a NumPy array (npy or npz)": rb"\x93NUMPY",
    "an HDF5 file": rb"\x89HDF\r\n",
    "a NetCDF file": rb"CDF[\x01\x02\x05]",
    "a MATLAB file": rb"MATLAB \d\.\d MAT-file",
    "an R data file (rds or RData)": rb"(RDX[23]\n)?X\n\0\0\0",
    "a Stata file": rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01\0",
    "an SPSS file": rb"\$FL[23]@\(#\)",
    "a SAS file": rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB",
    "an Avro file": rb"Obj\x01",
    "an ORC file": rb"ORC.{0,16}[\0-\x08].*ORC.\Z",
    "a Feather version 1 file": rb"FEA1.*\0FEA1\Z",
}
_ARCHIVE_FORMATS = {
    "compressed with xz": rb"\xfd7zXZ",
    "compressed with bzip2": rb"BZh[1-9]1AY&SY",
    "compressed with LZ4": rb"\x04\x22\x4d\x18",
    "a 7z archive": rb"7z\xbc\xaf",
    "a RAR archive": rb"Rar!\x1a",
    "a tar archive": rb".{257}ustar(\0|  \0)",
}
_XML_PROLOG = rb"\s*+(?:(?><\?xml.*?\?>|<!--.*?-->)\s*+)*+"
_TEXT_FORMATS = {
    "in ARFF format": rb"(?:\s*+%[^\r\n]*+)*+\s*+@relation\s.*?[\r\n][ \t]*+@attribute\s",
    "in Matrix Market format": rb"%%MatrixMarket\s",
    "an SVG image": _XML_PROLOG + rb"(<!doctype svg|<svg(\s+[\w:]+=|>\s*<))",
    "an HTML page": _XML_PROLOG
    + rb"(<!doctype html|<(html|head|body|table|div|meta|style)(\s+[\w:-]+=|>\s*<\w.*</))",
    "an XML document": rb"\s*+(<\?xml\s|<!doctype\s)|"
    + _XML_PROLOG
    + rb"<([\w:.-]++)(\s[^<>]*+)?(/>|>\s*+<(?>.*?</\2>))\s*\Z",
}
_ZIPPED_FORMATS = {
    "word/document.xml": "a Word document (docx)",
    "ppt/presentation.xml": "a PowerPoint presentation (pptx)",
    "Index/Document.iwa": "an Apple Numbers, Pages or Keynote document",
}
_SAMPLE_BYTES = 65_536
_NUMBER = r"[+-]?(?:\d++\.?\d*+|\.\d++)(?:[eE][+-]?\d++)?"
_LIBSVM_LINE = re.compile(rf"{_NUMBER}(?:,{_NUMBER})*+(?:\s+qid:\d+)?(?:\s+\d+:{_NUMBER})*+")
_SECONDS = re.compile(r"[0-5]\d(\.\d+)?")


def reject_binary_format(data: bytes) -> None:
    for name, pattern in _BINARY_FORMATS.items():
        if re.match(pattern, data, re.DOTALL):
            _reject_format(name)
    for name, pattern in _ARCHIVE_FORMATS.items():
        if re.match(pattern, data, re.DOTALL):
            _reject_format(name, "Unpack it, or use gzip, zstd or zip.")


def reject_text_format(utf8: bytes, separator: str | None) -> None:
    for name, pattern in _TEXT_FORMATS.items():
        if re.match(pattern, utf8, re.DOTALL | re.IGNORECASE):
            _reject_format(name)
    if separator is None and _is_libsvm(utf8):
        _reject_format(
            "in LIBSVM (SVMlight) format",
            "Convert it to CSV or Parquet, or set `separator` if cells such as 1:2 are labels.",
        )


def reject_zipped_document(archive: zipfile.ZipFile) -> None:
    names = archive.namelist()
    for member in _ZIPPED_FORMATS.keys() & names:
        _reject_format(_ZIPPED_FORMATS[member])
    if names and all(name.endswith(".npy") for name in names):
        _reject_format("a NumPy archive (npz)")
    if "mimetype" in names and archive.getinfo("mimetype").compress_type == zipfile.ZIP_STORED:
        with archive.open("mimetype") as file:
            if re.search(rb"opendocument\.(?!spreadsheet)", file.read(100)):
                _reject_format("an OpenDocument text, presentation or drawing (odt, odp or odg)")


def _is_libsvm(utf8: bytes) -> bool:
    """Whether each line is a label and index:value pairs that are not times or match scores."""
    sample = utf8[:_SAMPLE_BYTES].decode(errors="replace")
    if ":" not in sample:
        return False
    if len(utf8) > _SAMPLE_BYTES:
        sample = "".join(sample.rsplit(maxsplit=1)[:1])
    lines = [text for line in sample.splitlines() if (text := line.partition("#")[0].strip())]
    if ":" not in sample or not all(map(_LIBSVM_LINE.fullmatch, lines)):
        return False
    rows = [[token.split(":") for token in line.split()[1:]] for line in lines]
    indexes = {tuple(index for index, _ in row) for row in rows}
    values = {value for row in rows for _, value in row}
    is_zero_padded = any(re.match(r"0\d", value) for value in values)
    is_dense = not is_zero_padded and all(row[:2] == ("1", "2") for row in indexes)
    if is_dense or any(row[:1] == ("qid",) for row in indexes):
        return bool(values)
    is_score = len(indexes) > 1 and len(values) > 1 and {len(row) for row in rows} == {1}
    return not all(_SECONDS.fullmatch(v) or (is_score and v.isdecimal()) for v in values)


def _reject_format(
    name: str, remedy: str = "Export the table as CSV, xlsx or Parquet."
) -> NoReturn:
    raise InvalidInput("unreadable_file", f"The file is {name}, which is not supported. {remedy}")
