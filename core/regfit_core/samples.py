"""Where the sample tables are: inside the package in a wheel, in data/ in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_PACKAGE_DATA = _PACKAGE / "sample_data"

SAMPLES_DIRECTORY = _PACKAGE_DATA if _PACKAGE_DATA.is_dir() else _PACKAGE.parents[1] / "data"
