"""The leading bytes of the supported binary formats. This module imports nothing."""

GZIP = b"\x1f\x8b"
# pzstd begins a file with a skippable frame.
ZSTD = (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")
ZIP = (b"PK\x03\x04", b"PK\x05\x06")
XLS = b"\xd0\xcf\x11\xe0"
PARQUET = b"PAR1\x15"
ARROW = (b"ARROW1\0\0", b"\xff\xff\xff\xff")
COMPRESSED = (GZIP, *ZSTD, *ZIP)
BINARY = (*COMPRESSED, XLS, PARQUET, *ARROW)
