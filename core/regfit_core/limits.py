"""Size limits on input."""

from dataclasses import dataclass

MIB = 2**20
GIB = 2**30
MAX_DEFAULT_STORED_BYTES = 4 * GIB


@dataclass(frozen=True)
class Limits:
    """Each field is the setting `REGFIT_MAX_<FIELD>`."""

    upload_bytes: int = GIB
    json_bytes: int = 64 * MIB
    cells: int = 200_000_000
    columns: int = 20_000
    degree: int = 20
    coefficients: int = 500_000
    dense_coefficients: int = 5_000
    candidates: int = 64
    queued_jobs: int = 10_000
    stored_bytes: int | None = None  # None follows the memory: see store/space/quota.py
    plot_points: int = 1_000
    wait_s: int = 60
    silence_s: int = 60


def get_setting_name(limit: str) -> str:
    """The environment variable to name in an error message."""
    return f"REGFIT_MAX_{limit.upper()}"
